"""`turnkeep doctor`."""

import asyncio
from dataclasses import asdict
from typing import Annotated

import structlog
import typer

from turnkeep.cli.output import JsonOption, print_json, print_table

cli = typer.Typer()


@cli.command()
def doctor(
    app: Annotated[str | None, typer.Argument(metavar="[APP]", help="Also check this app's jobs.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Check Redis, Temporal, workers and credentials. Exits with 1 if a check fails."""
    from turnkeep.bootstrap.doctor import examine
    from turnkeep.bootstrap.loading import load_app

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # the findings say it all
    findings = asyncio.run(examine(load_app(app) if app else None))
    healthy = all(finding.status != "fail" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "checks": [asdict(finding) for finding in findings]})
    else:
        print_table((), ((finding.status.upper(), finding.check, finding.detail) for finding in findings))
    raise typer.Exit(0 if healthy else 1)
