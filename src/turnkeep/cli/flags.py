"""`turnkeep flags`: the override keys, straight in Redis, so that it works when no gateway does."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from turnkeep.cli.operating import (
    AnySurface,
    Deployment,
    Force,
    Reason,
    Surface,
    actor,
    operate,
    say,
    show,
)
from turnkeep.cli.output import JsonOption, print_fields, print_table
from turnkeep.contracts.jsonio import Json
from turnkeep.flags.rules import Rule

cli = typer.Typer(help="See and change which path each surface takes.", no_args_is_help=True)

_FAULTS = {None: "", "override_invalid": "the key holds nonsense", "override_unreadable": "cannot read the key"}


@cli.command()
def status(surface: AnySurface = None, as_json: JsonOption = False) -> None:
    """Each surface's path and source, and what each live gateway sees."""

    async def read(deployment: Deployment) -> Json:
        return {"surfaces": await deployment.switchboard.status(await deployment.surfaces(surface))}

    show(operate(read), as_json, _describe_status)


@cli.command("set")
def set_(
    surface: Surface,
    value: Annotated[str, typer.Argument(help="off, internal, or a percentage of users.")],
    reason: Reason = "",
    force: Force = False,
    as_json: JsonOption = False,
) -> None:
    """Choose who takes the workflow path. This pauses a rollout."""
    _write(surface, value, reason, force, as_json)


@cli.command()
def kill(surface: Surface, reason: Reason = "", force: Force = False, as_json: JsonOption = False) -> None:
    """Send all new work inline, within a second. Runs in flight carry on."""
    _write(surface, "off", reason, force, as_json)


@cli.command()
def clear(surface: Surface, reason: Reason = "", force: Force = False, as_json: JsonOption = False) -> None:
    """Delete the key, so that the environment, PostHog or the deploy-time default decides."""
    _write(surface, None, reason, force, as_json)


@cli.command()
def explain(
    surface: Surface, user: Annotated[str, typer.Argument(help="A user id.")], as_json: JsonOption = False
) -> None:
    """The path that one user gets, and why."""
    from turnkeep.bootstrap.outputs import open_posthog
    from turnkeep.bootstrap.settings import load
    from turnkeep.bootstrap.settings.flags import FlagSettings
    from turnkeep.flags.posthog import PosthogFlags

    async def walk(deployment: Deployment) -> Json:
        async with open_posthog(*load(FlagSettings)) as client:
            # The first request also opens the connection, which a gateway has already done.
            ask = PosthogFlags(client, timeout=3).answer if client else None
            return await deployment.switchboard.explain(surface.strip().lower(), user, ask)

    show(operate(walk), as_json, _describe_decision)


@cli.command()
def history(
    surface: AnySurface = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many changes to show.")] = 20,
    as_json: JsonOption = False,
) -> None:
    """Who changed what, newest first. Changes made with redis-cli are listed too."""

    async def read(deployment: Deployment) -> Json:
        return {"entries": await deployment.switchboard.history(await deployment.surfaces(surface), limit)}

    show(operate(read), as_json, _describe_history)


def _write(typed: str, value: str | None, reason: str, force: bool, as_json: bool) -> None:
    async def write(deployment: Deployment) -> Json:
        rule = None if value is None else Rule.require(value)
        surface = await deployment.surface(typed, force=force)
        await deployment.switchboard.set(surface, rule, actor=actor(), reason=reason)
        return (await deployment.switchboard.status([surface]))[0]

    show(operate(write), as_json, lambda status: say(_headline(status)))


def _headline(status: Json) -> str:
    held = "is not set" if status["value"] is None else f"is {status['value']}"
    if not status["valid"]:
        held = f"holds nonsense ({status['value']!r}), so the last good value stands"
    return f"{status['surface']}: {_effect(status)}. {status['key']} {held}."


def _effect(seen: Json) -> str:
    if seen["source"] is None:
        return "up to the gateways' settings"
    if seen["path"] != "split":
        return f"{seen['path']}, by {seen['source']}"
    who = {None: "flagged users", "internal": "internal users"}.get(seen["rule"], f"{seen['rule']}% of users")
    return f"workflow for {who}, by {seen['source']}"


def _describe_status(result: Json) -> None:
    for status in result["surfaces"]:
        say(_headline(status))
        rows = [("", seen["gateway"], _effect(seen), _FAULTS[seen["fault"]]) for seen in status["gateways"]]
        print_table((), rows or [("", "No live gateway of this deployment serves it.", "", "")])
        if not status["agreed"]:
            say("  The gateways do not all agree.")


def _describe_decision(found: Json) -> None:
    say(f"{found['user_id']} on {found['surface']}: {found['path']}, by {found['source']}.")
    print_fields(
        {
            "Override in force": found["override"],
            "Internal user": "yes" if found["internal"] else "no",
            "Included from": f"{found['bucket']:g}%",
            "Environment": found["env"],
            "Deploy-time default": found["default"],
        }
    )
    if found["posthog_unasked"]:
        say("The gateways ask PostHog first, and it may answer otherwise. Set POSTHOG_API_KEY to ask it here too.")


def _describe_history(result: Json) -> None:
    columns = ("surface", "action", "before", "after", "actor", "reason")
    rows = [
        (f"{datetime.fromtimestamp(entry['at'], UTC):%Y-%m-%d %H:%M:%S}Z", *(entry[name] for name in columns))
        for entry in result["entries"]
    ]
    print_table(("when", *columns), rows)
