"""Settings of the console and `turnkeep runs`."""

from pydantic import HttpUrl

from turnkeep.bootstrap.settings.base import SettingsGroup


class ConsoleSettings(SettingsGroup):
    temporal_ui_url: HttpUrl | None = None
    """Where Temporal's UI is, such as `https://cloud.temporal.io`. Runs link to their workflows there."""
