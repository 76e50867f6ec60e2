"""How `turnkeep chat` shows a turn. The answer goes to standard output, and all else to standard error."""

import json
import sys

import typer

from turnkeep.cli.output import safe
from turnkeep.client import Frame, Turn

LONGEST_DETAIL = 200


def note(text: str) -> None:
    typer.secho(safe(text), dim=True, err=True)


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class Display:
    """Shows nothing until the end, when `rewind` can take nothing back. For pipes and files."""

    def show(self, turn: Turn, frame: Frame) -> None:
        if frame.event == "done":
            print(safe(turn.text, multiline=True), flush=True)

    def end_line(self) -> None:
        pass


class JsonDisplay(Display):
    def show(self, turn: Turn, frame: Frame) -> None:
        print(json.dumps(frame._asdict()), flush=True)


class LiveDisplay(Display):
    def __init__(self) -> None:
        self._writing: str | None = None

    def show(self, turn: Turn, frame: Frame) -> None:
        if frame.event in ("text", "thinking"):
            self._write(frame.event, frame.data["delta"])
        elif line := _describe(turn, frame):
            self.end_line()
            note(line)

    def end_line(self) -> None:
        if self._writing:
            print(file=sys.stdout if self._writing == "text" else sys.stderr, flush=True)
        self._writing = None

    def _write(self, event: str, delta: str) -> None:
        if event != self._writing:
            if not (delta := delta.lstrip("\n")):
                return
            self.end_line()
            self._writing = event
        text = safe(delta.replace("\r", ""), multiline=True)
        typer.echo(typer.style(text, dim=True) if event == "thinking" else text, nl=False, err=event == "thinking")


def _describe(turn: Turn, frame: Frame) -> str | None:
    data = frame.data
    match frame.event:
        case "tool_call":
            return f"→ {data['name']}{_detail(data, 'input')}"
        case "tool_result":
            return f"← {data['name']}{' did not succeed' if data['is_error'] else _detail(data, 'output')}"
        case "ui":
            return f"[{data['component']}] {as_text(data['props'])}"
        case "data":
            return f"[{data['name']}]{_detail(data, 'value')}"
        case "citation":
            source = data["source"]
            return f"[source] {source.get('url') or source.get('document_title') or source.get('title') or 'document'}"
        case "model_change":
            return f"[now using {data['model']}: {data['reason']}]"
        case "compaction":
            return f"[{data['notice']}]"
        case "rewind":
            # What has scrolled away cannot be erased.
            return "[interrupted: disregard the unfinished part above, which starts again here]"
        case "done":
            return f"[{data['status']}, {turn.dispatch_path} path, {data['usage'].get('output_tokens', 0)} tokens out]"
    return None


def _detail(data: dict[str, object], name: str) -> str:
    text = f" {as_text(data[name])}" if name in data else ""
    return text if len(text) <= LONGEST_DETAIL else f"{text[:LONGEST_DETAIL]}…"
