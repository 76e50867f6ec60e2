"""`turnkeep dev`."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from turnkeep.cli.arguments import AppArgument, PortOption
from turnkeep.cli.development.stack import Stack
from turnkeep.cli.development.supervisor import Supervisor
from turnkeep.cli.environment import DATA_DIR

cli = typer.Typer()

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@cli.command()
def dev(
    app: AppArgument = None,
    port: PortOption = 8000,
    data_dir: Annotated[Path, typer.Option(file_okay=False, help="Where data and tokens are kept.")] = DATA_DIR,
) -> None:
    """Run Redis, Temporal, the gateway and a worker on this machine, and reload when code or .env changes."""
    for number in ENDING_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores it on purpose
            signal.signal(number, _wind_down)
    with suppress(KeyboardInterrupt), Stack(data_dir, port) as stack:
        raise typer.Exit(Supervisor(stack, app).run())


def _wind_down(*_: object) -> None:
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    # A second Ctrl-C leaves at once. The children notice, and end by themselves.
    signal.signal(signal.SIGINT, lambda *_: os._exit(128 + signal.SIGINT))
    raise KeyboardInterrupt
