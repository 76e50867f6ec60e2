"""JSON logs on standard error, from structlog and from the standard library's loggers.

An exception's text can quote a user's message or a secret, so only its class and frames are logged.
"""

import atexit
import logging
import sys
import traceback
from datetime import UTC, datetime
from functools import cache
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict

from turnkeep.bootstrap.settings.telemetry import TelemetrySettings
from turnkeep.contracts.jsonio import Json, whole_characters
from turnkeep.sinks.lines import LineWriter

CAUSES = 8
FRAMES = 40
# Below WARNING these log URLs, which can be secrets, or whole requests.
TALKATIVE = ("anthropic", "botocore", "httpcore", "httpcore2", "httpx", "httpx2", "mcp", "posthog", "urllib3")


def configure_logs(settings: TelemetrySettings) -> None:
    level = logging.getLevelNamesMapping()[settings.log_level]
    writer = _writer()
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: writer,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=level, handlers=[_Forward()], force=True)
    logging.captureWarnings(True)
    for name in TALKATIVE:
        logging.getLogger(name).setLevel(max(level, logging.WARNING))


@cache
def _writer() -> LineWriter:
    writer = LineWriter(sys.stderr)
    atexit.register(writer.close)
    return writer


def render(_: Any, level: str, fields: EventDict) -> bytes:
    line = {"timestamp": datetime.now(UTC), "level": level, "event": fields.get("event"), **fields}
    if info := line.pop("exc_info", None):
        error = info if isinstance(info, BaseException) else info[1] if isinstance(info, tuple) else sys.exception()
        line["exception"] = _describe(error)
    try:
        return orjson.dumps(line, default=_printable, option=orjson.OPT_UTC_Z | orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:
        return orjson.dumps({name: whole_characters(_printable(value)) for name, value in line.items()})


def _printable(value: object) -> str:
    return type(value).__name__ if isinstance(value, BaseException) else str(value)


def _describe(error: BaseException | None) -> list[Json]:
    """The exception, then what caused it."""
    described: list[Json] = []
    errors = [error] if error else []
    while errors and len(described) < CAUSES:
        error = errors.pop(0)
        frames = [
            f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        described.append({"class": type(error).__name__, "frames": frames[-FRAMES:]})
        if isinstance(error, BaseExceptionGroup):
            errors += error.exceptions
        elif cause := error.__cause__ or error.__context__:
            errors.append(cause)
    return described


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            fields = {**structlog.contextvars.get_contextvars(), "event": _message(record), "logger": record.name}
            _writer().put(render(None, record.levelname.lower(), {**fields, "exc_info": record.exc_info}))
        except Exception:
            self.handleError(record)


def _message(record: logging.LogRecord) -> str:
    message = record.getMessage()
    errors = [record.msg, *(record.args or ()), record.exc_info and record.exc_info[1]]
    for error in errors:
        if isinstance(error, BaseException) and str(error):
            message = message.replace(repr(error), type(error).__name__).replace(str(error), type(error).__name__)
    # Further lines are where libraries put tracebacks and the values involved.
    return message.strip().partition("\n")[0]
