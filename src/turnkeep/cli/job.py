"""`turnkeep job`: start executions and look after them, through the gateway at TURNKEEP_URL."""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from typing import Annotated
from uuid import uuid4

import typer

from turnkeep.cli.jobs import schedules
from turnkeep.cli.jobs.api import JobApi
from turnkeep.cli.jobs.options import (
    SINCE_HELP,
    Id,
    Input,
    JobName,
    Prompt,
    User,
    given_input,
    job_body,
    moment,
    read_json,
)
from turnkeep.cli.jobs.printing import print_one
from turnkeep.cli.output import JsonOption, print_json, print_records, print_table
from turnkeep.contracts.errors import Refusal, SetupError
from turnkeep.contracts.jsonio import Json

cli = typer.Typer(help="Start and manage background jobs.", no_args_is_help=True)
cli.add_typer(schedules.cli, name="schedule")

FINAL = ("COMPLETED", "FAILED", "SKIPPED")
OWN_NAME = "cli"
POLL_SECONDS = 0.25
ATTEMPT_PAUSE_SECONDS = 1
MOST_LISTED = 100_000
CALLS_AT_ONCE = 8

MaybeId = Annotated[str | None, typer.Argument(metavar="[ID]")]
MaybeExecution = Annotated[str | None, typer.Argument(metavar="[EXECUTION_ID]")]
Since = Annotated[str | None, typer.Option(help=SINCE_HELP)]


@cli.command()
def run(
    job: JobName,
    prompt: Prompt = None,
    typed_input: Input = None,
    job_id: Id = None,
    user: User = None,
    execution_id: Annotated[str | None, typer.Option(help="By default, a new one.")] = None,
    wait: Annotated[bool, typer.Option(help="Wait for the result. The exit status is 1 if it is FAILED.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Start one execution."""
    api, job_id, execution_id = JobApi(job, "back end"), job_id or OWN_NAME, execution_id or uuid4().hex[:16]
    given = given_input(prompt, typed_input)
    body = job_body(api.job, job_id, given, user_id=user or OWN_NAME, execution_id=execution_id)
    shown = _start(api, body)
    while wait or not shown:
        shown = api.call("GET", "/status", id=job_id, execution_id=execution_id)
        if shown["status"] in FINAL or not wait:
            break
        time.sleep(POLL_SECONDS)
    print_one(shown, as_json)
    raise typer.Exit(shown["status"] == "FAILED")


@cli.command()
def show(job: JobName, id: str, execution_id: str, as_json: JsonOption = False) -> None:
    """One execution, with its input and result."""
    print_one(JobApi(job, "either").call("GET", "/status", id=id, execution_id=execution_id), as_json)


@cli.command("list")
def list_(
    job: JobName,
    status: Annotated[str | None, typer.Option(help="Such as queued, running, completed, failed or skipped.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="The same as --status failed.")] = False,
    undelivered: Annotated[bool, typer.Option("--undelivered", help="Results that the callback lacks.")] = False,
    since: Since = None,
    limit: Annotated[int, typer.Option(min=1, max=MOST_LISTED)] = 50,
    as_json: JsonOption = False,
) -> None:
    """The queue, and executions, newest first."""
    wanted = "FAILED" if failed else status and status.strip().upper()
    listing = JobApi(job, "either").call(
        "GET", "/executions", status=wanted, undelivered=undelivered, since=moment(since), limit=limit
    )
    _print_queue(listing, as_json)
    if not as_json:
        columns = [listing["id_field"], "execution_id", "user_id", "status", "error_class", "delivery", "created_at"]
        print_records(listing["executions"], columns, as_json=False)


@cli.command()
def pause(job: JobName, as_json: JsonOption = False) -> None:
    """Hold analyses back. New executions are still accepted, and wait."""
    _print_queue(JobApi(job, "operator").call("POST", "/pause"), as_json)


@cli.command()
def resume(job: JobName, as_json: JsonOption = False) -> None:
    """Let analyses run again."""
    _print_queue(JobApi(job, "operator").call("POST", "/resume"), as_json)


@cli.command()
def redeliver(
    job: JobName,
    id: MaybeId = None,
    execution_id: MaybeExecution = None,
    undelivered: Annotated[bool, typer.Option("--undelivered", help="Every result that the callback lacks.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Send a stored result to the callback again."""
    api = JobApi(job, "operator")

    def send(id: str, execution_id: str) -> Json:
        answer = api.call("POST", "/redeliver", id=id, execution_id=execution_id)
        return {"outcome": "delivered" if answer["sent"] else "failed", "error": answer["send_error"]}

    one = _one_or_all(id, execution_id, undelivered, "--undelivered")
    _for_each([one] if one else _find(api, undelivered=True), send, as_json)


@cli.command()
def retry(
    job: JobName,
    id: MaybeId = None,
    execution_id: MaybeExecution = None,
    failed: Annotated[bool, typer.Option("--failed", help="Every failed execution since --since.")] = False,
    since: Since = None,
    as_json: JsonOption = False,
) -> None:
    """Run failed executions again, each as a new one with ~retryN after its id."""
    api = JobApi(job, "operator")

    def start(id: str, execution_id: str) -> Json:
        answer = api.call("POST", "/retry", id=id, execution_id=execution_id)
        return {"outcome": "already retried" if answer["duplicate"] else "started", "retry": answer["execution_id"]}

    one = _one_or_all(id, execution_id, failed, "--failed --since 2h")
    if failed and since is None:
        raise SetupError("--failed needs --since, such as --since 2h.")
    _for_each([one] if one else _find(api, status="FAILED", since=moment(since)), start, as_json)


@cli.command()
def simulate(
    job: JobName,
    prompt: Prompt = None,
    typed_input: Input = None,
    app: Annotated[str | None, typer.Option(help="module:attribute. Without it, the demo app.")] = None,
    job_id: Id = None,
    user: User = None,
    compare: Annotated[
        str | None,
        typer.Option(help="A saved result: what simulate or show printed with --json, or a callback's body."),
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A field of the result to leave out of --compare.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run the analysis here, with the real model and tools, but no claim, gate or callback."""
    from turnkeep.bootstrap.loading import load_app
    from turnkeep.cli.jobs import simulation
    from turnkeep.dispatch.job_request import read_execution

    with redirect_stdout(sys.stderr):  # the app's own output must not mix with --json
        loaded = load_app(app)
    declared = loaded.jobs.get(job.strip().lower())
    if declared is None:
        raise SetupError(f"{app or 'The demo app'} has no job {job!r}. Name your app with --app module:attribute.")
    saved = read_json(compare, "--compare") if compare else {}
    given = given_input(prompt, typed_input) or saved.get("input") or {}
    job_id, user = job_id or saved.get(declared.id_field) or OWN_NAME, user or saved.get("user_id") or OWN_NAME
    body = job_body(declared.name, job_id, given, user_id=user, execution_id=f"simulated-{uuid4().hex[:16]}")
    with redirect_stdout(sys.stderr):
        outcome = asyncio.run(simulation.simulate(loaded, declared, read_execution(declared, body)))

    ignored = [name.strip() for names in ignore or () for name in names.split(",")]
    changes = simulation.differences(saved.get("result", saved), outcome["result"], ignored) if compare else []
    print_one(outcome | {"differences": changes} if compare and as_json else outcome, as_json)
    if compare and not as_json:
        print("\nThe result differs from the saved one." if changes else "\nThe result matches the saved one.")
        print_table(["field", "saved", "new"] if changes else [], (list(change.values()) for change in changes))
    raise typer.Exit(bool(changes) or outcome["status"] == "FAILED")


def _start(api: JobApi, body: Json) -> Json:
    """On the inline path this command is the sender, and so makes the next attempt. Gives nothing if it must look."""
    while True:
        try:
            return dict(api.call("POST", "/start", body, parse=False))
        except Refusal as refusal:
            if refusal.code in ("callback_failed", "callback_rejected"):
                return {}
            if refusal.code != "attempt_failed":
                raise
        time.sleep(ATTEMPT_PAUSE_SECONDS)


def _print_queue(queue: Json, as_json: bool) -> None:
    if as_json:
        print_json(queue)
    else:
        state = "is paused" if queue["paused"] else "is active"
        print(f"{queue['job']} {state}: {queue['running']} of {queue['cap']} slots in use, {queue['queued']} queued.")


def _one_or_all(id: str | None, execution_id: str | None, everything: bool, flags: str) -> tuple[str, str] | None:
    if id and execution_id and not everything:
        return id, execution_id
    if everything and not id:
        return None
    raise SetupError(f"Give either ID and EXECUTION_ID, or {flags}.")


def _find(api: JobApi, **query: object) -> list[tuple[str, str]]:
    listing = api.call("GET", "/executions", limit=MOST_LISTED, **query)
    return [(each[listing["id_field"]], each["execution_id"]) for each in reversed(listing["executions"])]


def _for_each(executions: list[tuple[str, str]], act: Callable[[str, str], Json], as_json: bool) -> None:
    """One that fails does not stop the rest, and makes the exit status 1."""

    def attempt(names: tuple[str, str]) -> Json:
        try:
            outcome = act(*names)
        except Refusal as refusal:
            outcome = {"outcome": "failed", "error": f"{refusal.message} ({refusal.code})"}
        return {"id": names[0], "execution_id": names[1], "error": None} | outcome

    with ThreadPoolExecutor(CALLS_AT_ONCE) as threads:
        outcomes = list(threads.map(attempt, executions))
    columns = [
        "id",
        "execution_id",
        "outcome",
        *(["retry"] if any("retry" in each for each in outcomes) else []),
        "error",
    ]
    print_records(outcomes, columns, as_json=as_json)
    raise typer.Exit(any(each["error"] for each in outcomes))
