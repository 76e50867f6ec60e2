"""Counts the values in JSON text without building them.

Parsing costs by the value, not the byte: 32 MB of `[],` would take a gigabyte, and stall every stream for seconds.
"""

_ALL_BUT_SEPARATORS = bytes(set(range(256)) - set(b",[{"))


def most_values(piece: bytes) -> int:
    """A quick upper bound, which counts inside strings too."""
    return len(piece.translate(None, _ALL_BUT_SEPARATORS))


class ValueCounter:
    """Feed it the text in any pieces. Each comma or opening bracket outside a string counts as one value."""

    def __init__(self) -> None:
        self.count = 0
        self.depth = 0
        """Where the last piece ended."""
        self._in_string = False
        self._escaped = False

    def feed(self, piece: bytes) -> None:
        if self._escaped and piece:
            piece, self._escaped = piece[1:], False
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"")
            self._escaped = piece.endswith(b"\\")
            piece = piece.replace(b'\\"', b"")
        parts = piece.split(b'"') if b'"' in piece else [piece]
        outside = b"".join(parts[self._in_string :: 2])
        self._in_string ^= len(parts) % 2 == 0
        opened = outside.count(b"[") + outside.count(b"{")
        self.count += opened + outside.count(b",")
        self.depth += opened - outside.count(b"]") - outside.count(b"}")
