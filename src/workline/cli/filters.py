"""The options that choose messages."""

from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING, Annotated

from typer import Option

from workline.backlog import check_state
from workline.drivers.records import STATES, State
from workline.errors import UsageError
from workline.units import parse_duration

if TYPE_CHECKING:
    from workline.operations.selection import Filter

_PANEL = "Filters"
States = Annotated[
    list[str] | None,
    Option(
        "--state",
        metavar="STATE",
        help=f"{', '.join(STATES)}, or all. Repeat it for more.",
        rich_help_panel=_PANEL,
    ),
]
Ids = Annotated[
    list[str] | None,
    Option("--id", metavar="ID", help="This message. Repeat it for more.", rich_help_panel=_PANEL),
]
Type = Annotated[
    str | None, Option("--type", help="The name of the message type.", rich_help_panel=_PANEL)
]
Key = Annotated[str | None, Option(help="The value of its key.", rich_help_panel=_PANEL)]
Error = Annotated[
    str | None, Option(help="A part of its last error, in any case.", rich_help_panel=_PANEL)
]
OlderThan = Annotated[
    str | None,
    Option(metavar="DURATION", help="Sent longer ago than this, like 2h.", rich_help_panel=_PANEL),
]
NewerThan = Annotated[
    str | None,
    Option(metavar="DURATION", help="Sent less long ago than this.", rich_help_panel=_PANEL),
]


def read_states(
    given: list[str] | None, default: Sequence[State], everything: Sequence[State]
) -> Sequence[State]:
    """The states that `--state` names, where "all" stands for `everything`."""
    names = [name.strip().lower() for each in given or () for name in each.split(",")]
    return everything if "all" in names else [check_state(name) for name in names] or default


def read_filter(
    states: Sequence[State],
    ids: list[str] | None = None,
    type_name: str | None = None,
    key: str | None = None,
    error: str | None = None,
    older_than: str | None = None,
    newer_than: str | None = None,
) -> "Filter":
    """Check the filter's options."""
    from workline.operations.selection import Filter

    if error == "":  # As from an unset shell variable. It would match every error.
        raise UsageError("--error is empty. Give a part of the error, or leave it out.")
    return Filter(
        states=states,
        ids=ids or (),
        type=type_name,
        key=key,
        error=error,
        older_than=-inf if older_than is None else parse_duration(older_than),
        newer_than=inf if newer_than is None else parse_duration(newer_than),
    )
