"""Options and output that several commands share."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer
from msgspec import json

from workline.logs import printable
from workline.urls import redact

Target = Annotated[
    str, typer.Argument(metavar="MODULE:APP", help="The app, such as shop:app.", show_default=False)
]
Url = Annotated[
    str | None,
    typer.Option(help="The backend. Default: $WORKLINE_URL, or else sqlite:///workline.db."),
]
Namespace = Annotated[
    str | None, typer.Option(help="Default: $WORKLINE_NAMESPACE, or else workline.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def hide_password() -> None:
    """If `--url` has a password, start again with it in the environment, where `ps` can't see."""
    words = sys.argv[1:]
    for at, word in enumerate(words):
        option, equals, url = word.partition("=")
        if option == "--url" and os.name == "posix":
            url = url if equals else "".join(words[at + 1 : at + 2])
            if redact(url) != url:
                launcher = sys.orig_argv[1 : len(sys.orig_argv) - len(words)]
                rest = words[:at] + words[at + (1 if equals else 2) :]
                environment = os.environ | {"WORKLINE_URL": url}
                os.execve(sys.executable, [sys.executable, *launcher, *rest], environment)


def complain(error: Exception) -> None:
    """Print an error as one line."""
    print(f"workline: {one_line(str(error))}", file=sys.stderr)


def one_line(text: str) -> str:
    """Make any text safe to print in a line or a table's cell."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def print_json(value: object) -> None:
    """Print a value as JSON that is also safe on a terminal."""
    import json as standard

    print(standard.dumps(json.decode(json.encode(value)), indent=2))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows under their headings, with whole numbers to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    listed = list(rows)
    table = Table(box=None, pad_edge=False)
    for at, column in enumerate(columns):
        numeric = any(type(row[at]) is int for row in listed)
        table.add_column(column, justify="right" if numeric else "left", overflow="fold")
    for row in listed:
        table.add_row(*(Text(f"{c:,}" if type(c) is int else one_line(str(c))) for c in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
