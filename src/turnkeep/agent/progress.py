"""A turn's state, as a fold over its journal. A slice that has just begun and one that never stopped agree on it.

| Entry | Says |
|---|---|
| `prompt` | The system prompt and tool definitions |
| `step` | A model call begins |
| `attempt` | The call begins again, or on another model |
| `unsigned` | Thinking up to here is no longer sent |
| `reply` | The call's whole reply |
| `asked`, `intent`, `result`, `shown` | A tool call awaits approval, may have started, has ended, has its frame out |
| `correction` | The structured answer did not fit, and the model is told why |
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from turnkeep.agent.answer import SEPARATOR
from turnkeep.agent.definition import Prompt
from turnkeep.agent.history import NOT_RUN, result_block, sendable, without_thinking
from turnkeep.agent.reply import SERVER_CALLS
from turnkeep.contracts.journal import Entry
from turnkeep.contracts.jsonio import Json, Message
from turnkeep.contracts.outcomes import Transcript
from turnkeep.contracts.usage import Usage

OUTCOME_UNKNOWN = (
    "The outcome is unknown: this tool call started but did not report back, so it may or may not have taken effect. "
    "Do not repeat it. Check its effect another way, or tell the user."
)


@dataclass(slots=True)
class Step:
    last_standing: int
    """The frame that a rewind goes back to."""
    clean_count: int
    """The number of frames when the current attempt began. Any more are its output."""
    reply: Entry | None = None
    signed: bool = True
    asked: set[str] = field(default_factory=set)
    intents: set[str] = field(default_factory=set)
    results: dict[str, Entry] = field(default_factory=dict)
    shown: int = 0
    correction: str | None = None

    @property
    def calls(self) -> list[Json]:
        return [block for block in self.reply["content"] if block["type"] == "tool_use"] if self.reply else []

    def messages(self, *, last: bool = False) -> list[Message]:
        if self.reply is None:
            return []
        blocks = self.reply["content"] if self.signed else without_thinking(self.reply["content"])
        blocks = sendable(without_open_server_calls(blocks) if last else blocks)
        answers = [self._result_of(call["id"]) for call in self.calls]
        if self.correction:
            answers.append({"type": "text", "text": self.correction})
        pairs = (("assistant", blocks), ("user", answers))
        return [{"role": role, "content": content} for role, content in pairs if content]

    def _result_of(self, call_id: str) -> Json:
        if result := self.results.get(call_id):
            return result_block(call_id, result["content"], is_error=result["is_error"])
        return result_block(call_id, OUTCOME_UNKNOWN if call_id in self.intents else NOT_RUN, is_error=True)


class Progress:
    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        self.prompt: Prompt | None = None
        self.binding: str | None = None
        self.steps: list[Step] = []
        self.text = ""
        self.usage = Usage()
        self.model: str | None = None
        self.link: str | None = None
        """The key of the chain's model that the turn has moved to."""
        self.container: str | None = None
        self.history_signed = True
        self.retries = 0
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        match entry["kind"]:
            case "prompt":
                self.prompt = Prompt(entry["system"], entry["tools"], entry["binding"])
                self.binding = entry["binding"]
            case "step":
                self.steps.append(Step(entry["frame"], entry["frame"] + 1))
                self.model = self.model or entry["model"]
            case "attempt":
                self.steps[-1].last_standing, self.steps[-1].clean_count = entry["last_standing"], entry["clean_count"]
                self.link, self.model = entry["link"], entry["model"]
                self.retries += entry["again"]
            case "unsigned":
                self.history_signed, self.binding = False, entry["binding"]
                for step in self.steps[:-1]:
                    step.signed = False
            case "reply":
                self.steps[-1].reply = entry
                self.text += entry["text"]
                self.usage += Usage.from_json(entry["usage"])
                self.model = entry["model"]
                self.container = entry.get("container") or self.container
            case "asked":
                self.steps[-1].asked.add(entry["id"])
            case "intent":
                self.steps[-1].intents.add(entry["id"])
            case "result":
                self.steps[-1].results[entry["id"]] = entry
            case "shown":
                self.steps[-1].shown += 1
            case "correction":
                self.steps[-1].correction = entry["text"]

    def transcript(self, unrecorded_text: str = "") -> Transcript:
        """The turn as it would stand if it ended now, after `unrecorded_text` from a call that did not finish."""
        replied = [step for step in self.steps if step.reply]
        messages = [message for step in replied for message in step.messages(last=step is replied[-1])]
        partial = unrecorded_text.removeprefix(SEPARATOR) if self.text else unrecorded_text
        if partial.strip():
            messages.append({"role": "assistant", "content": [{"type": "text", "text": partial}]})
        return Transcript(self.text + unrecorded_text, messages, self.usage, self.model, self.binding, self.retries)


def without_open_server_calls(blocks: list[Json]) -> list[Json]:
    """The API refuses a history in which one of its own tools was called and never answered."""
    answered = {block.get("tool_use_id") for block in blocks}
    return [block for block in blocks if block["type"] not in SERVER_CALLS or block["id"] in answered]


def transcript_of(entries: Sequence[Entry], shown_text: str) -> Transcript:
    """The transcript of a run that was ended from outside, valid as history for the next turn."""
    progress = Progress(entries)
    return progress.transcript(shown_text[len(progress.text) :])
