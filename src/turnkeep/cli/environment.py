"""Files of variables: a project's .env, and the one through which other commands find a running `turnkeep dev`."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from turnkeep.contracts.errors import SetupError

DOTENV = Path(".env")
DATA_DIR = Path(".turnkeep")
DATA_DIR_VARIABLE = "TURNKEEP_DATA_DIR"
"""Points other commands at a `dev` that was started with --data-dir."""
CONNECTIONS_FILE = "env"

_NAME_A_DEPLOYMENT = ("REDIS_URL", "TURNKEEP_URL")


def read_variables(path: Path, *, interpolate: bool = False) -> dict[str, str]:
    """Empty when there is no such file. A variable with no value is left out."""
    if not path.is_file():
        return {}
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not Unicode text. Save it as UTF-8.") from None
    values = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=interpolate)
    return {name: value for name, value in values.items() if value}


def write_variables(path: Path, variables: Mapping[str, str]) -> None:
    """Replace the file in one step. Only its owner can read it."""
    draft = path.with_suffix(".new")
    with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines(f"{name}={json.dumps(value, ensure_ascii=False)}\n" for name, value in variables.items())
    draft.replace(path)


def project_variables() -> dict[str, str]:
    """The real environment over ./.env."""
    return read_variables(DOTENV, interpolate=True) | {name: text for name, text in os.environ.items() if text.strip()}


def load_local_files() -> None:
    given = project_variables()
    dev = read_variables(Path(given.get(DATA_DIR_VARIABLE, DATA_DIR), CONNECTIONS_FILE))
    # Half of one deployment's settings and half of another's would send a command to the wrong place.
    if any(name in given and given[name] != dev.get(name) for name in _NAME_A_DEPLOYMENT):
        dev = {}
    os.environ.update(dev | given)
