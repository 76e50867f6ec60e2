"""What the job commands take."""

import json
import re
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.jsonio import Json

JobName = Annotated[str, typer.Argument(metavar="JOB", help="The job's name, such as radar.")]
Prompt = Annotated[str | None, typer.Argument(help="A radar's question.")]
Input = Annotated[str | None, typer.Option("--input", help="The job's input: JSON, a file of it, or - for stdin.")]
Id = Annotated[str | None, typer.Option("--id", help="The id of the radar, document or other subject.")]
User = Annotated[str | None, typer.Option("--user", help="Whose job it is.")]
SINCE_HELP = "An age such as 90m, 2h or 3d, or a time such as 2030-01-15T09:00Z."

_AGE = re.compile(r"(\d{1,4}(?:\.\d+)?)\s*(s|m|h|d|w)(?:ec|econd|in|inute|r|our|ay|eek)?s?(?:\s+ago)?", re.IGNORECASE)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def read_json(typed: str, option: str) -> Json:
    """`typed` is JSON itself, a file's name, or `-`."""
    try:
        if typed.lstrip().startswith(("{", "[")):
            value = json.loads(typed)
        else:
            value = json.loads(sys.stdin.buffer.read() if typed == "-" else Path(typed.removeprefix("@")).read_bytes())
    except OSError as error:
        raise SetupError(f"{option} is neither a JSON object nor a file that can be read: {error.strerror}.") from None
    except ValueError as error:
        raise SetupError(f"{option} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise SetupError(f"{option} must be a JSON object.")
    return value


def given_input(prompt: str | None, typed: str | None) -> Json:
    return (read_json(typed, "--input") if typed else {}) | ({} if prompt is None else {"prompt": prompt})


def job_body(job: str, job_id: str, given: Json, **ids: Any) -> Json:
    """A radar has its input beside its ids."""
    known = {name: value for name, value in ids.items() if value is not None}
    return given | {"radar_id": job_id} | known if job == "radar" else {"id": job_id, "input": given} | known


def moment(typed: str | None) -> str | None:
    """A time with no zone is local."""
    if typed is None:
        return None
    if age := _AGE.fullmatch(typed.strip()):
        return (datetime.now(UTC) - timedelta(seconds=float(age[1]) * _UNIT_SECONDS[age[2].lower()])).isoformat()
    try:
        return datetime.fromisoformat(typed.strip()).astimezone(UTC).isoformat()
    except ValueError:
        raise SetupError(f"--since cannot be {typed!r}. {SINCE_HELP}") from None
