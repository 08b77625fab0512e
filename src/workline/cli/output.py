"""Printing text, JSON and tables, so that nothing in them can steer a terminal."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import json

from workline.forecast.model import TONES
from workline.logs import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table

#: What JSON lets stand in a string, and a terminal may still take as a command.
_UNSAFE = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

#: The colour of each condition that a forecast gives.
COLOURS = {
    condition: {"good": "green", "warn": "yellow", "bad": "red", "plain": "default"}[tone]
    for condition, tone in TONES.items()
}


def complain(error: Exception | str) -> None:
    """Print an error or a warning as one line, on stderr."""
    print(f"workline: {one_line(str(error))}", file=sys.stderr)


def one_line(text: str) -> str:
    """Make any text safe to print in a line or a table's cell."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def plural(count: int, noun: str = "message") -> str:
    """A count with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def to_json(value: object) -> str:
    """A value as one line of JSON that is also safe on a terminal."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.encode(value).decode())


def print_json(value: object) -> None:
    """Print a value as indented JSON."""
    print(json.format(to_json(value), indent=2))


def make_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    layout: Mapping[str, Mapping[str, Any]] = {},
) -> "Table":
    """Lay out rows, with whole numbers to the right. `layout` has Rich's options by column."""
    from rich.table import Table
    from rich.text import Text

    listed = list(rows)
    table = Table(box=None, pad_edge=False)
    for at, column in enumerate(columns):
        numeric = any(type(row[at]) is int for row in listed)
        options: dict[str, Any] = {"justify": "right" if numeric else "left", "overflow": "fold"}
        table.add_column(column, **{**options, **layout.get(column, {})})
    for row in listed:
        cells = (f"{cell:,}" if type(cell) is int else cell for cell in row)
        table.add_row(*(c if isinstance(c, Text) else Text(one_line(str(c))) for c in cells))
    return table


def print_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    layout: Mapping[str, Mapping[str, Any]] = {},
) -> None:
    """Print rows under their headings. Into a pipe, each takes one line however long it is."""
    display(make_table(columns, rows, layout))


def display(picture: "RenderableType") -> None:
    """Print what Rich can draw, with no spaces at the ends of lines."""
    from rich.console import Console

    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as drawn:
        console.print(picture)
    print("\n".join(line.rstrip(" ") for line in drawn.get().splitlines()), flush=True)
