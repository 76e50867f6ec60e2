"""`turnkeep job schedule`."""

from typing import Annotated
from urllib.parse import quote

import typer

from turnkeep.cli.jobs.api import JobApi
from turnkeep.cli.jobs.options import Input, JobName, Prompt, given_input, job_body
from turnkeep.cli.jobs.printing import print_one
from turnkeep.cli.output import JsonOption, print_records

cli = typer.Typer(help="Run a job on a cron schedule, with no QStash.", no_args_is_help=True)

ScheduleId = Annotated[str, typer.Argument(help="The schedule's id.")]


def _path(schedule_id: str) -> str:
    return f"/schedules/{quote(schedule_id, safe='')}"


@cli.command()
def create(
    job: JobName,
    cron: Annotated[str, typer.Option(help='Such as "0 9 * * MON-FRI".')],
    job_id: Annotated[str, typer.Option("--id", help="The id of the radar, document or other subject.")],
    user: Annotated[str, typer.Option(help="Whose job it is.")],
    prompt: Prompt = None,
    typed_input: Input = None,
    time_zone: Annotated[str, typer.Option("--time-zone", "--timezone", "--tz", help="An IANA name.")] = "UTC",
    schedule_id: Annotated[str | None, typer.Option(help="By default, the same as --id.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Add a schedule. Each firing is one execution."""
    api = JobApi(job, "back end")
    body = job_body(api.job, job_id, given_input(prompt, typed_input), user_id=user, schedule_id=schedule_id)
    print_one(api.call("POST", "/schedules", body | {"cron": cron, "time_zone": time_zone}), as_json)


@cli.command("list")
def list_(job: JobName, as_json: JsonOption = False) -> None:
    """A job's schedules. A change can take a few seconds to show here."""
    schedules = JobApi(job, "either").call("GET", "/schedules")["schedules"]
    print_records(schedules, ["schedule_id", "user_id", "cron", "time_zone", "paused", "next_at"], as_json=as_json)


@cli.command()
def pause(job: JobName, schedule_id: ScheduleId, as_json: JsonOption = False) -> None:
    """Stop it firing. What it misses is not made up."""
    print_one(JobApi(job, "either").call("POST", f"{_path(schedule_id)}/pause"), as_json)


@cli.command()
def resume(job: JobName, schedule_id: ScheduleId, as_json: JsonOption = False) -> None:
    """Let it fire again."""
    print_one(JobApi(job, "either").call("POST", f"{_path(schedule_id)}/resume"), as_json)


@cli.command()
def delete(job: JobName, schedule_id: ScheduleId, as_json: JsonOption = False) -> None:
    """Remove it. Executions that have begun carry on."""
    JobApi(job, "either").call("DELETE", _path(schedule_id))
    print_one({"schedule_id": schedule_id, "deleted": True}, as_json)
