"""Logs of a mounted gateway. They go to the standard library's `turnkeep` logger, and the host decides the rest."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import structlog
from structlog.typing import EventDict

from turnkeep.bootstrap.logs import render

_logger = logging.getLogger("turnkeep")


@contextmanager
def logs_through_host() -> Iterator[None]:
    """structlog has one configuration for the process, and its default prints exceptions' text and local variables."""
    if not isinstance(structlog.get_config()["processors"], list):
        structlog.configure(processors=list(structlog.get_config()["processors"]))
    processors = structlog.get_config()["processors"]
    processors.insert(0, _divert)
    try:
        yield
    finally:
        processors.remove(_divert)


def _divert(logger: Any, method: str, fields: EventDict) -> EventDict:
    """The host's own events pass untouched."""
    if _calling_package() != "turnkeep":
        return fields
    level = logging.getLevelNamesMapping().get(method.upper(), logging.ERROR)
    if _logger.isEnabledFor(level):
        _logger.log(level, render(logger, method, {**structlog.contextvars.get_contextvars(), **fields}).decode())
    raise structlog.DropEvent


def _calling_package() -> str:
    frame: FrameType | None = sys._getframe(2)
    while frame:
        package: str = frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "structlog":
            return package
        frame = frame.f_back
    return ""
