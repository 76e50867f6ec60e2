"""The `turnkeep` command. Each subcommand is a module with a `cli`, imported only when it runs."""

import gc
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from turnkeep.cli.output import safe
from turnkeep.contracts.errors import Refusal, SetupError, StoreUnavailable

COMMANDS = {
    "init": "Write a small working app, with a test.",
    "dev": "Run everything on this machine, and reload when code changes.",
    "serve": "Run the gateway, with a worker in the same process.",
    "worker": "Run a worker.",
    "chat": "Chat from the terminal.",
    "flags": "See and move traffic between the paths, or flip the kill switch.",
    "runs": "Look into runs, or cancel one.",
    "job": "Start and manage background jobs.",
    "canary": "Compare the two paths, and roll out in stages.",
    "doctor": "Check Redis, Temporal, workers and credentials.",
}

# A server takes only its real environment, so a stray file cannot change production. `dev` reads .env itself.
_WITHOUT_LOCAL_FILES = {"init", "dev", "serve", "worker"}


class _LazyGroup(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.commands = {name: TyperCommand(name, help=summary) for name, summary in COMMANDS.items()}

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name = args[0]
        if name in COMMANDS:
            if name not in _WITHOUT_LOCAL_FILES:
                import_module("turnkeep.cli.environment").load_local_files()
            module = import_module(f"turnkeep.cli.{name}")
            module.cli._add_completion = False
            command = self.commands[name] = typer.main.get_command(module.cli)
            command.name = name
            command.help = command.help or COMMANDS[name]
        return super().resolve_command(ctx, args)


root = typer.Typer(
    cls=_LazyGroup,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(import_module("importlib.metadata").version("turnkeep"))
        raise typer.Exit


@root.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Durable Claude agents: chat and background jobs that survive closed tabs, deploys and crashes."""


def main() -> None:
    gc.set_threshold(100_000)  # imports make much and free little, so collecting during them only slows start-up
    try:
        root(prog_name="turnkeep")
    except SetupError as error:
        _fail(str(error), 2)
    except Refusal as error:
        _fail(f"{error.message} ({error.code})", 1)
    except StoreUnavailable as error:
        _fail(f"Redis is unavailable ({error}). Check REDIS_URL, or start `turnkeep dev` in this folder.", 1)


def _fail(message: str, status: int) -> None:
    print(f"Error: {safe(message, multiline=True)}", file=sys.stderr)
    sys.exit(status)
