"""The Lua scripts of runs, conversations and job slots."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files

_FOLDER = files(__package__) / "lua" / "runs"


@dataclass(frozen=True, slots=True)
class Script:
    source: str
    sha: str


def _script(*names: str) -> Script:
    source = "\n".join((_FOLDER / f"{name}.lua").read_text() for name in names)
    return Script(source, hashlib.sha1(source.encode()).hexdigest())


APPEND = _script("_frames", "append")
CLAIM = _script("_clock", "_run", "_run_key", "claim")
VOID = _script("_clock", "_run", "void")
UPDATE = _script("_clock", "_run", "update")
TAKE = _script("_clock", "_run", "take")
RELEASE = _script("_clock", "_run", "release")
DECIDE = _script("_clock", "_run", "decide")
LOSE = _script("_clock", "_run", "lose")
FINISH = _script("_clock", "_run", "_frames", "finish")
STAGE = _script("stage")
SETTLE = _script("settle")
READ_FRAMES = _script("read_frames")
DUE = _script("_clock", "due")
ERASE = _script("_run_key", "erase")
SLOTS = _script("_clock", "slots")

ALL = [value for value in list(globals().values()) if isinstance(value, Script)]
