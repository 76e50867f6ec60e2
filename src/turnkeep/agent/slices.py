"""What every part of the loop shares while one slice runs."""

from dataclasses import dataclass

from opentelemetry import trace

from turnkeep.agent.progress import Progress
from turnkeep.agent.turn import Report, Turn
from turnkeep.contracts.journal import Entry, Recorder

tracer = trace.get_tracer("turnkeep.agent")


@dataclass(frozen=True, slots=True)
class Slice:
    turn: Turn
    recorder: Recorder
    report: Report
    progress: Progress

    def note(self, entry: Entry) -> None:
        self.recorder.note(entry)
        self.progress.apply(entry)
