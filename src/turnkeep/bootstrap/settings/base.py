"""What the groups of settings share."""

from typing import Any

from pydantic import model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class SettingsGroup(BaseSettings):
    """A field `some_name` is read from `TURNKEEP_SOME_NAME`, unless it has a `validation_alias`.

    Every field has a description, which the settings page is checked against.
    """

    model_config = SettingsConfigDict(
        env_prefix="TURNKEEP_",
        env_ignore_empty=True,
        enable_decoding=False,
        frozen=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _trim(cls, values: dict[str, Any]) -> dict[str, Any]:
        trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        return {name: value for name, value in trimmed.items() if value != ""}
