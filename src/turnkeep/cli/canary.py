"""`turnkeep canary`: staged rollouts. The gateways advance and guard them, and this steers them through Redis."""

from collections.abc import Awaitable, Callable
from typing import Annotated

import typer

from turnkeep.canary.assessor import Assessor
from turnkeep.canary.rollouts import Rollouts
from turnkeep.canary.spans import format_span
from turnkeep.cli.operating import AnySurface, Deployment, Force, Reason, Surface, actor, operate, say, show
from turnkeep.cli.output import JsonOption, print_table
from turnkeep.contracts.dispatch import CHAT
from turnkeep.contracts.jsonio import Json
from turnkeep.store.counts import CountStore

cli = typer.Typer(help="Move a surface to the workflow path in stages, with automatic rollback.", no_args_is_help=True)

_FIGURES = {
    "runs": ("Runs", "{:,}"),
    "completion_rate": ("Completion", "{:.2%}"),
    "start_failures": ("Start failures", "{:,}"),
    "never_finished": ("Never finished", "{:,}"),
    "errors_per_run": ("Errors a run", "{:.3f}"),
    "retry_rate": ("Retried", "{:.2%}"),
    "truncation_rate": ("Truncated", "{:.2%}"),
    "duration_p50_ms": ("Duration p50", "{:,} ms"),
    "duration_p95_ms": ("Duration p95", "{:,} ms"),
    "first_token_p50_ms": ("First token p50", "{:,} ms"),
    "first_token_p95_ms": ("First token p95", "{:,} ms"),
    "queue_p50_ms": ("Queue p50", "{:,} ms"),
    "queue_p95_ms": ("Queue p95", "{:,} ms"),
    "tokens_per_run": ("Tokens a run", "{:,.0f}"),
    "cache_read_rate": ("Cache reads", "{:.1%}"),
    "callback_success_rate": ("Callbacks delivered", "{:.2%}"),
}


@cli.command()
def start(
    surface: Surface,
    stages: Annotated[str | None, typer.Option(help="Rising values.", show_default="internal,5,25,100")] = None,
    baseline: Annotated[str | None, typer.Option(help="Time all inline first, or 0.", show_default="7d")] = None,
    hold: Annotated[str | None, typer.Option(help="Least time in each stage.", show_default="3d")] = None,
    bake: Annotated[str | None, typer.Option(help="Time still guarded after 100%, or 0.", show_default="14d")] = None,
    min_runs: Annotated[int | None, typer.Option(min=1, help="Least runs in each stage.", show_default="200")] = None,
    margin: Annotated[list[str] | None, typer.Option(help="A gate's margin, such as duration=40. Repeatable.")] = None,
    reason: Reason = "",
    force: Force = False,
    as_json: JsonOption = False,
) -> None:
    """Begin a rollout. With no options, this resumes a paused one."""
    try:
        pairs = (typed.split("=") for typed in margin or ())
        margins = {name.strip().lower().replace("-", "_"): float(size.strip(" %")) for name, size in pairs}
    except ValueError:
        raise typer.BadParameter("write it as GATE=NUMBER, such as duration=40", param_hint="--margin") from None
    options = {"baseline": baseline, "hold": hold, "bake": bake, "min_runs": min_runs, "margins": margins or None}
    plan: Json = {name: value for name, value in options.items() if value is not None}
    if stages is not None:
        plan["stages"] = stages.replace(",", " ").split()
    _steer(
        surface, force, as_json, lambda rollouts, name: rollouts.start(name, actor=actor(), reason=reason, plan=plan)
    )


@cli.command()
def status(
    surface: AnySurface = None,
    window: Annotated[str, typer.Option(help="How far back the figures go.")] = "24h",
    as_json: JsonOption = False,
) -> None:
    """The stage, the gates, and each path's figures."""

    async def read(deployment: Deployment) -> Json:
        assessor, rollouts = _canary(deployment)
        names = await deployment.surfaces(surface)
        return {"surfaces": [{**await assessor.report(name, window), **await rollouts.status(name)} for name in names]}

    def describe(result: Json) -> None:
        for report in result["surfaces"]:
            _describe_rollout(report)
            say()
            _describe_gates(report)
            say()
            _describe_figures(report, window)
            say()

    show(operate(read), as_json, describe)


def _add_control(action: str, about: str) -> None:
    @cli.command(action, help=about)
    def control(surface: Surface, reason: Reason = "", as_json: JsonOption = False) -> None:
        _steer(
            surface, True, as_json, lambda rollouts, name: rollouts.control(name, action, actor=actor(), reason=reason)
        )


_add_control("pause", "Hold the stage. Harm is still rolled back.")
_add_control("resume", "Carry on, and write the stage's value to the key again.")
_add_control("promote", "Go to the next stage now, without waiting for time or evidence.")
_add_control("abort", "End the rollout and write off.")


def _canary(deployment: Deployment) -> tuple[Assessor, Rollouts]:
    assessor = Assessor(CountStore(deployment.redis, deployment.keys))
    return assessor, Rollouts(deployment.overrides, assessor)


def _steer(typed: str, force: bool, as_json: bool, change: Callable[[Rollouts, str], Awaitable[None]]) -> None:
    async def steer(deployment: Deployment) -> Json:
        _, rollouts = _canary(deployment)
        surface = await deployment.surface(typed, force=force)
        await change(rollouts, surface)
        return await rollouts.status(surface)

    show(operate(steer), as_json, _describe_rollout)


def _describe_rollout(status: Json) -> None:
    if (rollout := status["rollout"]) is None:
        say(f"{status['surface']}: no rollout, so no automatic rollback. The gates cover the last week.")
        return
    say(f"{status['surface']}: {rollout['state'].replace('_', ' ')}, at the {rollout['stage']} stage.")
    stages = [f"{stage['name']} {format_span(stage['seconds'])}" for stage in rollout["stages"]]
    stages[rollout["index"]] = f"[{stages[rollout['index']]}]"
    say(f"  Stages: {' > '.join(stages)}")
    if rollout["reason"]:
        say(f"  Last change: {rollout['reason']}")
    if rollout["state"] == "paused" and not rollout["owns_key"]:
        say("  Nothing is rolled back automatically until you resume.")
    if rollout["waiting_for"]:
        say(f"  Waiting for: {'; '.join(rollout['waiting_for'])}")


def _describe_gates(status: Json) -> None:
    rows = [
        (
            gate["name"],
            gate["verdict"],
            None if gate["difference"] is None else f"{gate['difference']:+.2f}",
            None if gate["low"] is None else f"{gate['low']:+.2f} to {gate['high']:+.2f}",
            f"{gate['margin']:g} {gate['unit']}",
            f"{gate['workflow_runs']:,} / {gate['inline_runs']:,}",
        )
        for gate in status["gates"]
    ]
    print_table(("gate", "verdict", "difference", "interval", "margin", "workflow / inline runs"), rows)


def _describe_figures(report: Json, window: str) -> None:
    paths = report["paths"].values()

    def row(label: str, pattern: str, values: list[float | None]) -> tuple[str | None, ...]:
        return (label, *(None if value is None else pattern.format(value) for value in values))

    rows = [row(label, pattern, [path[name] for path in paths]) for name, (label, pattern) in _FIGURES.items()]
    rows.append(row("Cost a run", "${:.5f}", [path["cost_per_run"]["total"] for path in paths]))
    if report["surface"] == CHAT:
        rows.append(("Disconnects recovered", *(f"{p['disconnects_recovered']} of {p['disconnects']}" for p in paths)))
    for name in sorted({name for path in paths for name in path["result_shape"]}):
        rows.append(row(f"{name} true", "{:.1%}", [path["result_shape"].get(name) for path in paths]))
    print_table((f"last {window}", "workflow", "inline"), (cells for cells in rows if any(cells[1:])))
