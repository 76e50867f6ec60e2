"""Arguments that several commands take."""

from typing import Annotated

import typer

AppArgument = Annotated[
    str | None,
    typer.Argument(metavar="[APP]", help="module:attribute, imported from this folder. Without it, the demo app."),
]
PortOption = Annotated[int, typer.Option(min=1, max=65535, help="The gateway's port.")]
