"""`turnkeep runs`: straight from Redis, so that it works when the gateways and Temporal do not."""

import json
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Annotated

import typer

from turnkeep.bootstrap.settings import load
from turnkeep.bootstrap.settings.core import CoreSettings
from turnkeep.cli.operating import Deployment, operate, say, show
from turnkeep.cli.output import JsonOption, print_fields, print_table, safe
from turnkeep.contracts.dispatch import Path
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Status
from turnkeep.contracts.runs import RunRecord
from turnkeep.contracts.usage import Usage
from turnkeep.contracts.workflows import SMOKE
from turnkeep.runs.desk.actions import cancel_run, follow_run, show_run
from turnkeep.runs.desk.listing import LARGEST_PAGE, Filter, list_runs
from turnkeep.runs.desk.lookup import find_run
from turnkeep.runs.desk.timeline import DELTAS
from turnkeep.store.opened import Store, open_store
from turnkeep.store.run_index import RunIndex

cli = typer.Typer(help="Look into runs, or cancel one.", no_args_is_help=True)

Run = Annotated[str, typer.Argument(help="A run id, a job's execution id, surface/owner/id, or a workflow id.")]
OfSurface = Annotated[str | None, typer.Option("--surface", help="Only chat, or only this job.")]
OfUser = Annotated[str | None, typer.Option("--user", help="Only this user's.")]
WithText = Annotated[bool, typer.Option("--text", help="Include what the user, the model and tools wrote.")]


@dataclass(frozen=True, slots=True)
class Desk:
    store: Store
    surfaces: list[str]
    user_id: str | None
    gateway_is_live: bool

    async def find(self, pasted: str) -> RunRecord:
        return await find_run(self.store, self.surfaces, pasted, self.user_id)


@cli.command("list")
def list_(
    surface: OfSurface = None,
    status: Annotated[Status | None, typer.Option(case_sensitive=False, help="Only runs in this state.")] = None,
    path: Annotated[Path | None, typer.Option(case_sensitive=False, help="Only runs on this path.")] = None,
    user: OfUser = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=LARGEST_PAGE, help="How many to show.")] = 20,
    cursor: Annotated[str | None, typer.Option(help="Carry on from an earlier page.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Chat turns and jobs, newest first."""

    async def read(desk: Desk) -> Json:
        return await list_runs(desk.store, desk.surfaces, Filter(status, path, desk.user_id), limit, cursor)

    show(_at_desk(surface, user, read), as_json, _describe_page)


@cli.command("show")
def show_(
    run: Run, surface: OfSurface = None, user: OfUser = None, text: WithText = False, as_json: JsonOption = False
) -> None:
    """A run's record and timeline."""
    from turnkeep.bootstrap.workflow_links import workflow_links  # Temporal's SDK is slow to import

    link = workflow_links(load(CoreSettings)[0].deployment)

    async def read(desk: Desk) -> Json:
        return await show_run(desk.store, await desk.find(run), link, with_text=text)

    show(_at_desk(surface, user, read), as_json, _describe_run)


@cli.command()
def tail(
    run: Run, surface: OfSurface = None, user: OfUser = None, text: WithText = False, as_json: JsonOption = False
) -> None:
    """Follow a run from its start until it ends. Leaving cancels nothing. --json prints an event a line."""

    async def follow(desk: Desk) -> Json:
        previous = ""
        async for event in follow_run(desk.store, await desk.find(run), with_text=text):
            carries_on = event.kind in DELTAS and event.kind == previous
            if carries_on and not text:
                continue
            if as_json:
                print(json.dumps(asdict(event)), flush=True)
            else:
                opening = "\n" if text and previous in DELTAS else ""
                opening += safe(event.summary) + ("\n" if event.content is None else ": ")
                closing = "" if event.content is None or event.kind in DELTAS else "\n"
                content = safe(event.content or "", multiline=True).replace("\n", "\n    ")
                print(f"{'' if carries_on else opening}{content}{closing}", end="", flush=True)
            previous = event.kind
        return {}

    _at_desk(surface, user, follow)


@cli.command()
def cancel(run: Run, surface: OfSurface = None, user: OfUser = None, as_json: JsonOption = False) -> None:
    """Stop a run at once, and keep its partial answer. A gateway then closes its stream and runs its hooks."""

    async def stop(desk: Desk) -> Json:
        return await cancel_run(await desk.find(run), desk.store.runs.seal) | {"gateway_is_live": desk.gateway_is_live}

    show(_at_desk(surface, user, stop), as_json, _describe_cancel)


def _at_desk(surface: str | None, user: str | None, action: Callable[[Desk], Awaitable[Json]]) -> Json:
    [core] = load(CoreSettings)
    typed = (surface or "").strip().lower()

    async def connected(deployment: Deployment) -> Json:
        served = surfaces = await deployment.switchboard.served()
        async with open_store(core.redis_url, core.deployment) as store:
            if not served or (typed and typed not in served):
                stored = [name for name in await RunIndex(store.database).surfaces() if name != SMOKE]
                surfaces = sorted({*served, *stored})
            if not surfaces:
                deployment.warn_of_no_gateway()
            elif typed and typed not in surfaces:
                raise Refusal("not_found", f"{surface!r} has no runs. The surfaces are {', '.join(surfaces)}.")
            return await action(Desk(store, [typed] if typed else surfaces, (user or "").strip() or None, bool(served)))

    return operate(connected)


def _clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}Z"


def _seconds(milliseconds: float | None) -> str | None:
    return None if milliseconds is None else f"{milliseconds / 1000:,.2f} s"


def _outcome(run: Json) -> str:
    undelivered = run["delivery"] in ("pending", "undelivered") and f"delivery {run['delivery']}"
    notes = [note for note in (run["error_class"], undelivered) if note]
    return f"{run['status']} ({', '.join(notes)})" if notes else str(run["status"])


def _describe_page(page: Json) -> None:
    rows = [
        (_clock(run["created_at"]), run["ref"], run["user_id"], run["dispatch_path"], _seconds(run["duration_ms"]))
        for run in page["runs"]
    ]
    if rows:
        outcomes = map(_outcome, page["runs"])
        headings = ("started", "run", "user", "path", "took", "status")
        print_table(headings, ((*row, outcome) for row, outcome in zip(rows, outcomes, strict=True)))
    else:
        say("No runs found.")
    if page["next"]:
        more = f"--cursor {shlex.quote(page['next'])}"
        typer.echo(f"Searched back to {_clock(page['searched_to'])}. For older runs, add {more}", err=True)


def _describe_run(run: Json) -> None:
    usage, workflow = Usage.from_json(run["usage"]), run["workflow"] or {}
    tokens = f"{usage.total - usage.output_tokens:,} in ({usage.cache_read_input_tokens:,} from cache), "
    fields = {
        "Run": run["ref"],
        "Status": _outcome(run),
        "Error": run["error"] and run["error"]["message"],
        "User": run["user_id"],
        "Conversation": run["conversation_id"],
        "Path": f"{run['dispatch_path']}, by {run['dispatch_source']}",
        "Started": _clock(run["created_at"]),
        "Took": _seconds(run["duration_ms"]),
        "First token": _seconds(run["first_token_ms"]),
        "Model": run["model"],
        "Tokens": f"{tokens}{usage.output_tokens:,} out",
        "Workflow": workflow.get("id"),
        "Temporal": workflow.get("url"),
    }
    print_fields({name: value for name, value in fields.items() if value})
    say()
    if "prompt" in run:
        say("Prompt" if run["prompt"] else "The prompt is no longer stored.")
        _quote(run["prompt"])
    for event in run["timeline"]:
        after = event["at"] and f"+{_seconds((event['at'] - run['created_at']) * 1000)}"
        say(f"{after or '':>12}  {event['summary']}{' (rewound)' if event['rewound'] else ''}")
        _quote(event["content"])
    if run.get("text") and not any(event["kind"] == "text" for event in run["timeline"]):
        say("Answer")
        _quote(run["text"])


def _quote(text: str | None) -> None:
    for line in text.strip("\n").split("\n") if text else ():
        say(f"{'':14}| {line}")


def _describe_cancel(run: Json) -> None:
    if not run["changed"]:
        say(f"{run['ref']} had already ended as {_outcome(run)}. Nothing was changed.")
    elif run["gateway_is_live"]:
        say(f"Cancelled {run['ref']}. A gateway will close its stream and run its hooks in a few seconds.")
    else:
        say(f"Cancelled {run['ref']}. No gateway is live: the next to start will close its stream and run its hooks.")
