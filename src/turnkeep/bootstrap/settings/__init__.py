"""Settings, read from the environment in groups."""

from typing import Any

from pydantic import ValidationError

from turnkeep.bootstrap.settings.base import SettingsGroup
from turnkeep.contracts.errors import SetupError


def variable_name(group: type[SettingsGroup], field: str) -> str:
    known = group.model_fields.get(field)
    if known is None:
        return field.upper()
    if isinstance(known.validation_alias, str):
        return known.validation_alias.upper()
    return f"{group.model_config['env_prefix']}{field}".upper()


def load(*groups: type[SettingsGroup]) -> tuple[Any, ...]:
    """Read each group. One error names every bad setting, so that fixing them takes one restart."""
    loaded, problems = [], []
    for group in groups:
        try:
            loaded.append(group())
        except ValidationError as invalid:
            for error in invalid.errors():
                if error["type"] == "default_factory_not_called":
                    continue
                reason = error["msg"].removeprefix("Value error, ")
                where = error["loc"]
                problems.append(f"{variable_name(group, str(where[0]))}: {reason}" if where else reason)
    if problems:
        raise SetupError("Bad settings:\n" + "\n".join(f"  {problem}" for problem in dict.fromkeys(problems)))
    return tuple(loaded)
