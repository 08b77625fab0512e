"""The lines of an export: a heading, and then one JSON object for each message."""

from typing import Annotated, Final, Literal

from msgspec import Meta, Raw, Struct, json

from workline import units
from workline.drivers.records import Entry, Row
from workline.history import read_history

VERSION: Final = 1


class Heading(Struct, omit_defaults=True):
    """The first line."""

    workline_export: Annotated[int, Meta(ge=1)]
    #: How many lines follow, which shows if the file was cut short.
    messages: int | None = None


class Line(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One message. Its fields are those of `Entry`, where they have no comment."""

    queue: str
    state: Literal["ready", "delayed", "blocked", "failed"]
    #: As text, so that a tool that writes JSON its own way can't break the signature.
    envelope: str | None = None
    #: In place of `envelope`, for bytes that aren't UTF-8.
    envelope_base64: bytes | None = None
    priority: Annotated[int, Meta(gt=-(2**31), lt=2**31)] = 0
    id: Annotated[str, Meta(max_length=100)] = ""
    #: When its delay or backoff ends, in Unix seconds.
    due: Annotated[float, Meta(ge=0, le=1e11)] | None = None
    key: str = ""
    slot: str = ""
    hold: Annotated[float, Meta(ge=0, le=1e10)] | None = None
    group: str = ""
    gate: bool = False
    history: Raw = Raw()


encode_lines = json.Encoder().encode_lines
decode_line = json.Decoder(Line).decode


def lines_of(row: Row) -> list[Line]:
    """Write a row whose `delay` has been made the Unix time at which that ends."""
    entry = row.entry
    state = "ready" if row.state == "claimed" else row.state
    lines = []
    for data in entry.data.split(b"\n", entry.count - 1):
        try:
            lines.append(Line(entry.queue, state, data.decode(), None, entry.priority))
        except UnicodeDecodeError:
            lines.append(Line(entry.queue, state, None, data, entry.priority))
    if entry.id:
        (line,) = lines
        line.id, line.key, line.slot = entry.id, entry.key, entry.slot
        line.group, line.gate = entry.group, entry.gate
        line.due, line.hold = entry.delay or None, entry.hold or None
        if entry.history:
            line.history = Raw(entry.history)
    return lines


def entry_of(line: Line, queues: set[str]) -> Entry:
    """Read a line, with `due` as the entry's `delay`. `queues` collects the names found valid.

    It raises `ValueError` for a line that could not have been exported.
    """
    if line.queue not in queues:
        queues.add(units.name(line.queue, "queue"))
    data = line.envelope_base64 if line.envelope is None else line.envelope.encode()
    if data is None or (line.envelope is not None and line.envelope_base64 is not None):
        raise ValueError("It needs either `envelope` or `envelope_base64`")
    if not line.id:
        extras = line.due or line.key or line.slot or line.group or line.gate or line.history
        if extras or line.state != "ready":
            raise ValueError("It needs an `id`, as it is not just a ready message")
        if b"\n" in data:
            raise ValueError("Its envelope holds a line break")
        return Entry(line.queue, data, 1, line.priority)
    history = json.format(line.history, indent=-1) if line.history else b""
    read_history(history)
    if line.state == "delayed" and not line.due:
        raise ValueError("It is delayed, and has no `due`")
    return Entry(
        *(line.queue, data, 1, line.priority, line.id, line.due or 0.0, line.key, line.slot),
        *(line.hold or 0.0, line.group, line.gate, history, line.state == "failed"),
    )
