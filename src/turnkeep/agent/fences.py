"""Finds fenced `ui-<name>` blocks in streaming text. What it finds does not depend on where the deltas split."""

import re
from typing import NamedTuple

from turnkeep.agent.components import NAME_PATTERN

_PIECES = re.compile(r"[^\n]*\n|[^\n]+")
_UI_OPENER = re.compile(rf"(`{{3,16}}) ?ui-({NAME_PATTERN})[ \t\r]{{0,16}}\n")
_UI_OPENER_SO_FAR = re.compile(rf"`{{1,2}}|`{{3,16}} ?(u|ui|ui-({NAME_PATTERN}[ \t\r]{{0,16}})?)?")
_CODE_OPENER = re.compile(r"(`{3,})[^`]*$|(~{3,})")


class UiBlock(NamedTuple):
    name: str
    body: str
    closed: bool


class FenceScanner:
    """Passes text on at once, except for the start of a line that may yet turn out to open a `ui` block."""

    def __init__(self) -> None:
        self._line: list[str] = []
        """The current line, from its first character that is not indentation."""
        self._holding = True
        self._fence = ""
        """The marker of the open block, be it `ui` or ordinary code."""
        self._name: str | None = None
        self._body: list[str] = []

    def feed(self, delta: str) -> list[str | UiBlock]:
        found: list[str | UiBlock] = []
        text = ""
        for piece in _PIECES.findall(delta):
            if self._name is None:
                text += self._outside(piece)
            elif block := self._inside(self._name, piece):
                found += [text, block] if text else [block]
                text = ""
        return [*found, text] if text else found

    def finish(self) -> list[str | UiBlock]:
        if self._name is None:
            return ["".join(self._line)] if self._holding and self._line else []
        return [self._inside(self._name, "\n") or UiBlock(self._name, "".join(self._body), closed=False)]

    def _outside(self, piece: str) -> str:
        """Take a piece of one line, and return the text that can be shown."""
        rest = piece if self._line else piece.lstrip(" \t")
        if not rest:
            return piece
        self._line.append(rest)
        shown = piece
        if self._holding:
            indent, line = piece[: len(piece) - len(rest)], "".join(self._line)
            if opener := _UI_OPENER.fullmatch(line):
                self._fence, self._name, self._line = opener[1], opener[2], []
                return indent
            if _UI_OPENER_SO_FAR.fullmatch(line):
                return indent
            self._holding, shown = False, indent + line
        if piece.endswith("\n"):
            self._track_code("".join(self._line).strip())
        return shown

    def _track_code(self, line: str) -> None:
        """A `ui` block that is quoted inside a code block stays text."""
        if not self._fence:
            opener = _CODE_OPENER.match(line)
            self._fence = opener[1] or opener[2] if opener else ""
        elif line.startswith(self._fence) and not line.strip(self._fence[0]):
            self._fence = ""
        self._line, self._holding = [], not self._fence

    def _inside(self, name: str, piece: str) -> UiBlock | None:
        self._line.append(piece)
        if not piece.endswith("\n"):
            return None
        line, self._line = "".join(self._line), []
        if not line.rstrip().endswith(self._fence):
            self._body.append(line)
            return None
        block = UiBlock(name, "".join(self._body) + line.rstrip().rstrip("`"), closed=True)
        self._fence, self._name, self._body = "", None, []
        return block
