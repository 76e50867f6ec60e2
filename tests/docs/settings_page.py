"""Writes docs/settings.md from the settings' own descriptions: `python -m tests.docs.settings_page`."""

from pathlib import Path

from turnkeep.bootstrap.settings import variable_name
from turnkeep.bootstrap.settings.auth import AuthSettings
from turnkeep.bootstrap.settings.canary import CanarySettings
from turnkeep.bootstrap.settings.console import ConsoleSettings
from turnkeep.bootstrap.settings.core import CoreSettings
from turnkeep.bootstrap.settings.flags import FlagSettings
from turnkeep.bootstrap.settings.gateway import GatewaySettings
from turnkeep.bootstrap.settings.jobs import SharedJobSettings, job_settings_group
from turnkeep.bootstrap.settings.runs import RunSettings
from turnkeep.bootstrap.settings.telemetry import TelemetrySettings

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"

SECTIONS = {
    "Deployment": [CoreSettings],
    "Authentication": [AuthSettings],
    "Runs": [RunSettings],
    "Gateway": [GatewaySettings],
    "Dispatch": [FlagSettings],
    "Jobs": [SharedJobSettings, job_settings_group("<job>")],
    "Telemetry and console": [TelemetrySettings, CanarySettings, ConsoleSettings],
}

HEAD = """\
# Settings

Settings are environment variables. An empty one counts as unset, and every bad one is named at start-up. `serve` and
`worker` read only the real environment. Other commands also read `.env`, and find a `turnkeep dev` that is running in
the same folder. In `<JOB>` and `<SURFACE>`, write the name in capitals, with `_` for `-`.
"""

TAIL = """
## Read elsewhere

| Variable | Meaning |
|---|---|
| `WORKFLOW_DISPATCH_<SURFACE>` | The deploy-time path: `off`, or a percentage for workflows. Unset or invalid \
means workflow. See [dispatch](operating.md#dispatch). |
| `TEMPORAL_ADDRESS` and the SDK's other `TEMPORAL_*` | By default `127.0.0.1:7233`. See \
[deploying](deploying.md#temporal). |
| `ANTHROPIC_API_KEY`, `ANTHROPIC_BASE_URL`, `AWS_*` | As the SDKs read them. AWS is used only when an agent names \
Bedrock, or a job signs with SigV4. |
| `TURNKEEP_URL` | The gateway that `turnkeep chat` and `turnkeep job` call. |
| `TURNKEEP_TOKEN` | A user's token for `turnkeep chat`. Without it, the internal token is used. |
| `TURNKEEP_DATA_DIR` | Points other commands at a `turnkeep dev` that was given `--data-dir`. |
"""


def shown(default):
    if isinstance(default, bool):
        return "`true`" if default else "`false`"
    return f"`{default}`" if isinstance(default, str | int | float) else ""


def render():
    lines = [HEAD]
    for title, groups in SECTIONS.items():
        lines += [f"## {title}", "", "| Variable | Default | Meaning |", "|---|---|---|"]
        for group in groups:
            for name, field in group.model_fields.items():
                lines.append(f"| `{variable_name(group, name)}` | {shown(field.default)} | {field.description} |")
        lines.append("")
    return "\n".join(lines) + TAIL


if __name__ == "__main__":
    PAGE.write_text(render())
