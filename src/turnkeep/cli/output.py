"""What commands print: JSON for programs, or tables for people."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# Control characters move the cursor or retitle the window, and the rest reorder text or cannot be encoded.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(value: object, *, multiline: bool = False) -> str:
    """Text that a terminal shows and does not obey. `multiline` keeps line feeds and tabs."""
    kept = "\n\t" if multiline else ""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in kept else ascii(found[0])[1:-1], str(value))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. Without headings, only the rows."""
    lines = [["-" if cell is None else safe(cell) for cell in row] for row in rows]
    if headings:
        lines.insert(0, [heading.upper() for heading in headings])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_fields(fields: Mapping[str, object]) -> None:
    print_table((), fields.items())


def print_records(records: Sequence[Mapping[str, object]], columns: Sequence[str], *, as_json: bool) -> None:
    """Whole records as JSON, or the given columns as a table."""
    if as_json:
        print_json(records)
    else:
        print_table(columns, ([record.get(column) for column in columns] for record in records))
