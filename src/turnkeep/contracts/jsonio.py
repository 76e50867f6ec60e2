"""JSON in and out, for text that may hold half of a surrogate pair."""

import json
from typing import Any

import orjson

Json = dict[str, Any]
Message = dict[str, Any]
"""One message in Anthropic's format."""

_CONTAINERS = (dict, list)


def whole_characters(text: str) -> str:
    """Join surrogate pairs and replace lone halves, which UTF-8 cannot carry, with U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def dumps(value: object, *, canonical: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if canonical else None)
    except orjson.JSONEncodeError:
        # orjson refuses lone surrogates and integers past 64 bits, and both are legal JSON.
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), sort_keys=canonical)
        return whole_characters(text).encode()


def loads(data: bytes | str) -> Any:
    """Parse JSON. Raises `ValueError` when it is malformed."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if "surrogate" not in error.msg:
            raise
    try:
        return orjson.loads(dumps(json.loads(data)))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def nests_deeper_than(value: object, limit: int) -> bool:
    """Walk level by level, so that hostile input cannot overflow the stack."""
    level = [value] if isinstance(value, _CONTAINERS) else []
    for _ in range(limit):
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if type(child) is not str and isinstance(child, _CONTAINERS)
        ]
        if not level:
            return False
    return True
