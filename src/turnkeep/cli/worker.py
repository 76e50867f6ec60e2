"""`turnkeep worker`."""

import typer

from turnkeep.cli.arguments import AppArgument

cli = typer.Typer()


@cli.command()
def worker(app: AppArgument = None) -> None:
    from turnkeep.bootstrap import process

    process.work(app)
