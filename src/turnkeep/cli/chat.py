"""`turnkeep chat`"""

import asyncio
import os
import sys
import uuid
from collections.abc import Coroutine
from contextlib import suppress
from typing import Annotated, Any

import typer

from turnkeep.cli.chat_display import Display, JsonDisplay, LiveDisplay, as_text, note
from turnkeep.cli.output import safe
from turnkeep.client import ApiError, Client, Frame, Turn, Unreachable
from turnkeep.contracts.errors import Refusal, SetupError

cli = typer.Typer(rich_markup_mode=None)

DEV_USER = "dev-user"
INTERRUPTED = 130


@cli.command()
def chat(
    message: Annotated[
        list[str] | None, typer.Argument(help="Send this and exit. Without it, piped input is sent, or you are asked.")
    ] = None,
    url: Annotated[str, typer.Option(envvar="TURNKEEP_URL", help="The gateway.")] = "http://127.0.0.1:8000",
    token: Annotated[
        str | None, typer.Option(envvar="TURNKEEP_TOKEN", help="A user's token. By default, INTERNAL_API_TOKEN.")
    ] = None,
    user: Annotated[str, typer.Option(help="Whom the internal token acts for.")] = DEV_USER,
    conversation: Annotated[str | None, typer.Option("--conversation", "-c", help="Carry this one on.")] = None,
    follow: Annotated[str | None, typer.Option(metavar="RUN_ID", help="Follow a run that has started.")] = None,
    approve: Annotated[
        bool | None, typer.Option("--approve/--deny", help="Answer every approval so, without asking.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each frame as a line of JSON.")] = False,
) -> None:
    """Chat from the terminal. Ctrl-C cancels the turn, and Ctrl-D leaves."""
    token = token or os.environ.get("INTERNAL_API_TOKEN")
    if not token:
        raise SetupError("There is no token. Start `turnkeep dev` in this folder, or set TURNKEEP_TOKEN.")
    if follow and message:
        raise SetupError("Give a message or --follow, not both.")
    display = JsonDisplay() if as_json else LiveDisplay() if sys.stdout.isatty() else Display()
    conversation = conversation or uuid.uuid4().hex

    with asyncio.Runner() as runner:
        client = Client(url, token, user_id=user)
        terminal = _Terminal(runner, display, approve)
        try:
            runner.run(_check(url, token, user))
            if follow:
                raise typer.Exit(terminal.play(client.follow(follow)))
            if message or not sys.stdin.isatty():
                text = " ".join(message) if message else sys.stdin.read()
                raise typer.Exit(terminal.play(client.send(text, conversation_id=conversation)))
            _converse(terminal, client, conversation)
        except Unreachable as error:
            raise Refusal("unreachable", f"{error} Start `turnkeep dev`, or check --url.") from None
        finally:
            runner.run(client.aclose())


async def _check(url: str, token: str, user: str) -> None:
    """A wrong address or token is named at once, while a gateway that goes away later is waited for."""
    async with Client(url, token, user_id=user, patience=1) as client:
        try:
            await client.conversations(limit=1)
        except ApiError as error:
            if not error.retryable:
                raise


def _converse(terminal: "_Terminal", client: Client, conversation: str) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` editing and history)
    note(f"Conversation {conversation}. Ctrl-C cancels a turn, and Ctrl-D leaves.")
    while True:
        try:
            text = input("\n> " if sys.stdout.isatty() else "")
        except (EOFError, KeyboardInterrupt):
            note("")
            return
        try:
            if text.strip():
                terminal.play(client.send(text, conversation_id=conversation))
        except ApiError as error:
            note(f"{error.message} ({error.code})")
            if live_run_id := error.details.get("live_run_id"):
                terminal.play(client.follow(live_run_id))


class _Terminal:
    """Runs the event loop only between prompts, so that Ctrl-C is an ordinary exception everywhere."""

    def __init__(self, runner: asyncio.Runner, display: Display, approve: bool | None) -> None:
        self._runner = runner
        self._display = display
        self._approve = approve

    def play(self, turn: Turn) -> int:
        """Show a turn to its end, and give the exit status."""
        try:
            while approval := self._runner.run(self._until_approval(turn)):
                self._answer(turn, approval)
        except KeyboardInterrupt:
            self._display.end_line()
            self._unless_too_late(self._cancel(turn))
            return INTERRUPTED
        except Unreachable as error:
            self._display.end_line()
            raise Unreachable(f"{error} To pick the turn up later, use --follow {turn.run_id}.") from None
        if turn.error:
            typer.echo(safe(f"Error: {turn.error['message']} ({turn.error['code']})"), err=True)
        return 0 if turn.done and turn.done["status"] == "completed" else 1

    async def _cancel(self, turn: Turn) -> None:
        await turn.cancel()
        await self._until_approval(turn)

    async def _until_approval(self, turn: Turn) -> Frame | None:
        frames = turn.__aiter__()
        try:
            async for frame in frames:
                self._display.show(turn, frame)
                if frame.event == "approval" and await turn.is_pending(frame.data["id"]):
                    return frame
            return None
        finally:
            await frames.aclose()

    def _answer(self, turn: Turn, approval: Frame) -> None:
        self._display.end_line()
        approved, call = self._approve, safe(f"{approval.data['name']} {as_text(approval.data['input'])}")
        if approved is None and not sys.stdin.isatty():
            message = f"{call} needs approval. Answer with: turnkeep chat --follow {turn.run_id} --approve (or --deny)"
            raise Refusal("approval_needed", message)
        if approved is None:
            try:
                approved = typer.confirm(f"Run {call}?", err=True)
            except typer.Abort:
                raise KeyboardInterrupt from None
        self._unless_too_late(turn.approve(approval.data["id"], approved))

    def _unless_too_late(self, action: Coroutine[Any, Any, object]) -> None:
        try:
            self._runner.run(action)
        except ApiError as error:
            if error.code not in ("already_answered", "run_ended", "not_found"):
                raise
            note(error.message)
