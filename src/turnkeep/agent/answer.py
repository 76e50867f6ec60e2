"""The text that a client is shown during one step."""

from turnkeep.agent.components import Components
from turnkeep.agent.fences import FenceScanner, UiBlock
from turnkeep.agent.turn import Report, UiRejected
from turnkeep.contracts.journal import Recorder

SEPARATOR = "\n\n"


class Answer:
    def __init__(self, earlier: str, components: Components, recorder: Recorder, report: Report) -> None:
        self._earlier = earlier
        self._components = components
        self._emit = recorder.emit
        self._report = report
        self._parts: list[str] = []
        self._scanner = FenceScanner()
        self._needs_separator = bool(earlier)
        self._units = 0
        self._parts_counted: int | None = None
        self.write = self._scan if components else self._show

    @property
    def text(self) -> str:
        return "".join(self._parts)

    @property
    def mark(self) -> int:
        """The present end of the text, for `span_since`. A separator that is still due comes before it."""
        return len(self._parts) + self._needs_separator

    def span_since(self, mark: int) -> tuple[int, int]:
        """Offsets into the whole answer, in UTF-16 units. Marks must be given in order."""
        return self._units_before(mark), self._units_before(len(self._parts))

    def finish(self) -> None:
        self._deliver(self._scanner.finish())

    def _show(self, delta: str) -> None:
        if self._needs_separator:
            self._needs_separator = False
            self._show(SEPARATOR)
        self._parts.append(delta)
        self._emit("text", {"delta": delta})

    def _scan(self, delta: str) -> None:
        self._deliver(self._scanner.feed(delta))

    def _deliver(self, found: list[str | UiBlock]) -> None:
        for item in found:
            if isinstance(item, str):
                self._show(item)
                continue
            rendered = self._components.render(item.name, item.body, closed=item.closed)
            if isinstance(rendered, str):
                self._report(UiRejected(item.name))
                if rendered:
                    self._show(rendered)
            else:
                self._emit("ui", rendered)

    def _units_before(self, mark: int) -> int:
        if self._parts_counted is None:
            self._units, self._parts_counted = _utf16_units(self._earlier), 0
        fresh = self._parts[self._parts_counted : mark]
        self._units += _utf16_units("".join(fresh))
        self._parts_counted += len(fresh)
        return self._units


def _utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
