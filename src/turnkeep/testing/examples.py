"""Makes up a value that fits a JSON schema, borrowing from what a user wrote."""

import math
import re
from typing import Any

from turnkeep.contracts.jsonio import Json

_FORMATS = {
    "date": (r"\d{4}-\d\d-\d\d", "2030-01-15"),
    "date-time": (r"\d{4}-\d\d-\d\dT[\d:]+Z", "2030-01-15T09:00:00Z"),
    "time": (r"\d\d:\d\d:\d\d", "09:00:00"),
    "duration": (r"\bPT\d+[HMS]\b", "PT1H"),
    "email": (r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", "someone@example.com"),
    "uri": (r"https?://\S*[\w/]", "https://example.com/"),
    "uuid": (r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", "00000000-0000-4000-8000-000000000000"),
}
_FREE_TEXT = re.compile(r"query|question|text|message|prompt|content|body|note|search|topic|title")
_OWN_WORDS = re.compile(r"summary|reason|explanation|answer")
# For structured output the SDK moves the limits that the API does not enforce into the description.
_MOVED_LIMIT = re.compile(r"\b((?:exclusiveM|m)(?:in|ax)(?:imum|Length|Items)|multipleOf): (-?[\d.]+)")
_MAX_DEPTH = 6


class Examples:
    def __init__(self, schema: Json, words: str, own_words: str) -> None:
        self._root = schema
        self._words = words.strip()[:500] or "example"
        self._own_words = own_words
        self._numbers = [float(each) for each in re.findall(r"(?<![\w.-])\d+(?:\.\d+)?", self._words)]
        self._names = [
            *re.findall(r'["“]([^"”]+)["”]', self._words),
            *re.findall(r"\b[A-Z][A-Z0-9-]+\b", self._words),
            *re.findall(r"(?<=[\w,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*", self._words),
        ]

    def make(self) -> Any:
        return self._value(self._root, "", 0)

    def _value(self, schema: Any, name: str, depth: int) -> Any:
        if not isinstance(schema, dict) or depth > 2 * _MAX_DEPTH:
            return None
        if "$ref" in schema:
            target = self._root
            for key in schema["$ref"].split("/")[1:]:
                target = target.get(key, {})
            return self._value(target, name, depth + 1)
        if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            real = [option for option in options if option.get("type") != "null"]
            if not real or (depth > _MAX_DEPTH and real != options):
                return None
            return self._value(real[0], name, depth + 1)
        if "const" in schema:
            return schema["const"]
        if choices := schema.get("enum") or schema.get("examples"):
            return next((each for each in choices if str(each).lower() in self._words.lower()), choices[0])
        schema = {key: float(value) for key, value in _MOVED_LIMIT.findall(schema.get("description", ""))} | schema
        kind = schema.get("type", "string")
        match kind[0] if isinstance(kind, list) else kind:
            case "object":
                properties = schema.get("properties", {})
                return {key: self._value(properties.get(key), key, depth + 1) for key in schema.get("required", ())}
            case "array":
                count = int(min(max(schema.get("minItems", 0), depth < _MAX_DEPTH), schema.get("maxItems", 100)))
                items = schema.get("prefixItems") or [schema.get("items", {})] * count
                return [self._value(item, name, depth + 1) for item in items]
            case "integer":
                return int(self._number(schema, whole=True))
            case "number":
                return self._number(schema, whole=False)
            case "boolean":
                return True
            case "string":
                return self._string(schema, name.lower())
        return None

    def _number(self, schema: Json, *, whole: bool) -> float:
        margin = 1 if whole else 0.001
        low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + margin)
        high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - margin)
        said = next((number for number in self._numbers if low <= number <= high), None)
        if said is not None:
            self._numbers.remove(said)
        value = float(min(max(1, low), high)) if said is None else said
        step = schema.get("multipleOf")
        return float(math.ceil(value / step) * step) if step else value

    def _string(self, schema: Json, name: str) -> str:
        if known := _FORMATS.get(schema.get("format") or {"url": "uri"}.get(name, name)):
            found = re.search(known[0], self._words)
            return found[0] if found else known[1]
        if _OWN_WORDS.search(name):
            text = self._own_words
        elif _FREE_TEXT.search(name):
            text = self._words
        elif self._names:
            text = self._names.pop(0)
        else:
            text = (re.findall(r"[\w-]+", self._words) or ["example"])[-1]
        return text.ljust(int(schema.get("minLength", 0)), "x")[: int(schema.get("maxLength", 500))]
