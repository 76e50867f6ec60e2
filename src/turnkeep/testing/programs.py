"""Find Redis and Temporal on this machine, or install them from conda-forge into the user's cache."""

import asyncio
import fcntl
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from turnkeep.contracts.errors import SetupError

PACKAGES = {"redis-server": "redis-server", "redis-cli": "redis-server", "temporal": "temporalio-cli"}
"""The conda-forge package that holds each program."""


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turnkeep"


def find_program(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found).absolute()
    package = PACKAGES[name]
    prefix = cache_dir() / package
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                _install(package, prefix)
                complete.touch()
    return prefix / "bin" / name


def _install(package: str, prefix: Path) -> None:
    print(f"Installing {package} from conda-forge into {prefix} (first run only)", file=sys.stderr, flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        # A thread of its own, because the caller may be inside an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _solve_and_install(package, prefix)).result()
    except Exception as error:
        raise SetupError(
            f"Could not install {package} from conda-forge: {error}\n"
            "Check your connection, or install it yourself and put it on PATH."
        ) from error


async def _solve_and_install(package: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
