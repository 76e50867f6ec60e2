"""What may not be left in Redis once every run has ended."""

import re

from turnkeep.store.keys import PERMANENT

_WHILE_IN_USE = {
    "a deadline or outbox entry": re.compile(r":deadlines$"),
    "a user's slot": re.compile(r":live$"),
    "a journal": re.compile(r":run:[^:]+:journal$"),
    "a job's slot or place in the queue": re.compile(r":kept:(holders|users|queue|places)$"),
    "an undelivered result": re.compile(r":kept:undelivered$"),
}
_PART_OF_A_RUN = re.compile(r"(.*:run:[^:]+):\w+")


def leaks(keys):
    names = {key.name for key in keys}
    for key in keys:
        yield from (f"{what} is left in {key.name}" for what, shape in _WHILE_IN_USE.items() if shape.search(key.name))
        if not key.expires and not PERMANENT.fullmatch(key.name):
            yield f"{key.name} never expires"
        if key.fields.get("phase", "ended") != "ended":
            yield f"{key.name} is still {key.fields['phase']}"
        if "live" in key.fields:
            yield f"{key.name} is still locked"
        if (part := _PART_OF_A_RUN.fullmatch(key.name)) and part[1] not in names:
            yield f"{key.name} belongs to no run"
