"""Generative UI: the components that an app registers, and the one place where their props are validated."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import json_repair
from pydantic import BaseModel, PydanticUserError
from pydantic.alias_generators import to_snake

from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.frames import Ui
from turnkeep.contracts.jsonio import dumps, loads, nests_deeper_than

NAME_PATTERN = r"[A-Za-z0-9_-]{1,64}"

MAX_REPAIR_CHARS = 20_000
_MAX_DEPTH = 32


class Components:
    def __init__(self, models: Sequence[type[BaseModel]] | Mapping[str, type[BaseModel]]) -> None:
        if not isinstance(models, Sequence | Mapping):
            raise SetupError("components must be a list of Pydantic models: components=[...].")
        self._models: dict[str, tuple[str, type[BaseModel]]] = {}
        given = models.items() if isinstance(models, Mapping) else [("", model) for model in models]
        for chosen_name, model in given:
            if not (isinstance(model, type) and issubclass(model, BaseModel)):
                raise SetupError(f"Component {model!r} must be a subclass of pydantic.BaseModel.")
            name = chosen_name or to_snake(model.__name__).replace("_", "-")
            if not re.fullmatch(NAME_PATTERN, name) or _loosely(name) in self._models:
                raise SetupError(
                    f"Component name {name!r} is taken, or is not plain ASCII. "
                    f'Choose one: components={{"my-name": {model.__name__}}}.'
                )
            self._models[_loosely(name)] = (name, model)

    def __bool__(self) -> bool:
        return bool(self._models)

    def instructions(self) -> str:
        """The part of the system prompt that teaches the model these components."""
        if not self._models:
            return ""
        lines = [
            "Your answer can show interface components. To show one, write a fenced code block on lines of its own. "
            "Its language is the component's tag, and its body is one JSON object that fits the component's schema."
        ]
        for name, model in self._models.values():
            try:
                lines.append(f"- ui-{name}: {dumps(model.model_json_schema()).decode()}")
            except PydanticUserError as error:
                raise SetupError(f"Component {name} has a field that JSON cannot describe. Use plain types.") from error
        return "\n".join(lines)

    def render(self, name: str, body: str, *, closed: bool) -> Ui | str:
        """A `ui` frame's data or, when the body does not fit, Markdown that says the same."""
        # Repair would pass off a block that was cut short as a whole one.
        value = _read(body, repair=closed)
        if found := self._models.get(_loosely(name)):
            try:
                props = found[1].model_validate_json(dumps(value)).model_dump(mode="json", by_alias=True)
            except Exception:  # An app's own validator can raise anything.
                pass
            else:
                return Ui(component=found[0], props=props)
        if value and isinstance(value, dict | list):
            return "\n" + "".join(_bullets(value, "")) + "\n"
        return f"```\n{body.strip()}\n```\n" if body.strip() else ""


def _loosely(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def _read(body: str, *, repair: bool) -> Any:
    try:
        value = loads(body)
    except ValueError:
        try:
            value = loads(json_repair.repair_json(body)) if repair and _is_near_valid(body) else None
        except (ValueError, RecursionError):
            return None
    return None if nests_deeper_than(value, _MAX_DEPTH) else value


def _is_near_valid(body: str) -> bool:
    """Repair runs on the event loop, and takes seconds on long text or on thousands of open brackets."""
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", body))
    return len(body) <= MAX_REPAIR_CHARS and max(depths, default=0) <= _MAX_DEPTH


def _bullets(value: dict[str, Any] | list[Any], indent: str) -> list[str]:
    lines = []
    for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
        label = f"{indent}- **{_plain(key)}**:"
        if isinstance(item, dict | list):
            lines += [f"{label}\n", *_bullets(item, indent + "  ")]
        else:
            lines.append(f"{label} {_plain(item)}\n" if isinstance(value, dict) else f"{indent}- {_plain(item)}\n")
    return lines


def _plain(value: object) -> str:
    text = value if isinstance(value, str) else dumps(value).decode()
    return re.sub(r"[\\`*\[\]<]", r"\\\g<0>", " ".join(text.split()))
