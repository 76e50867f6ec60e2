"""Lengths of time, as people type and read them."""

import re

from turnkeep.contracts.errors import Refusal

_UNITS = {
    "weeks": 604_800,
    "days": 86_400,
    "hours": 3600,
    "hrs": 3600,
    "minutes": 60,
    "mins": 60,
    "seconds": 1,
    "secs": 1,
}
_PART = re.compile(r"\s*(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*", re.ASCII)
LONGEST = 90 * 86_400


def parse_span(typed: str) -> float:
    """Seconds, from text such as `30s`, `1h30m` or `3 days`."""
    text = typed.strip().lower()
    if text == "0":
        return 0
    parts = _PART.findall(text) if len(text) < 50 and not _PART.sub("", text) else []
    sizes = [next((size for name, size in _UNITS.items() if name.startswith(unit)), 0) for _, unit in parts]
    if not parts or not all(sizes):
        raise Refusal("invalid_request", f"{typed[:40]!r} is not a length of time, such as 30m, 12h or 3d.")
    if (seconds := sum(float(amount) * size for (amount, _), size in zip(parts, sizes, strict=True))) > LONGEST:
        raise Refusal("invalid_request", f"{typed!r} is too long: the canary keeps its numbers for 90 days.")
    return seconds


def format_span(seconds: float) -> str:
    """The two largest units."""
    left = round(seconds)
    parts: list[str] = []
    for name in ("days", "hours", "minutes", "seconds"):
        amount, left = divmod(left, _UNITS[name])
        if amount or parts:
            parts.append(f"{amount}{name[0]}" if amount else "")
    return " ".join(parts[:2]).strip() or "0s"
