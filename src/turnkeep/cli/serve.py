"""`turnkeep serve`."""

from typing import Annotated

import typer

from turnkeep.cli.arguments import AppArgument, PortOption

cli = typer.Typer()


@cli.command()
def serve(
    app: AppArgument = None,
    host: Annotated[str, typer.Option(help="The address to listen on. In a container, 0.0.0.0.")] = "127.0.0.1",
    port: PortOption = 8000,
    worker: Annotated[bool, typer.Option(help="Run a worker in the same process.")] = True,
) -> None:
    from turnkeep.bootstrap import process

    process.serve(app, host=host, port=port, worker=worker)
