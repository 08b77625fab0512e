"""Runs: plain messages that follow each other are stored as the lines of one entry."""

from collections.abc import Iterable

from msgspec.structs import replace

from workline.drivers.records import Entry

#: A run is rewritten when a claim takes only part of it, so it is kept small.
_MOST_MESSAGES = 100
_MOST_BYTES = 16 * 2**10


def runs_of(queue: str, priority: int, lines: list[bytes], size: int) -> list[Entry]:
    """Cut envelopes, of `size` bytes in all, into runs."""
    if len(lines) == 1:
        return [Entry(queue, lines[0], 1, priority)]
    length = max(1, min(_MOST_MESSAGES, _MOST_BYTES * len(lines) // size))
    runs = (lines[start : start + length] for start in range(0, len(lines), length))
    return [Entry(queue, b"\n".join(run), len(run), priority) for run in runs]


def joined(entries: Iterable[Entry]) -> list[Entry]:
    """Join the neighbours that are plain, small and bound for the same place."""
    groups: list[list[Entry]] = []
    last, count, size = None, 0, 0
    for entry in entries:
        place = None if entry.id else (entry.queue, entry.priority, entry.batch)
        count, size = count + entry.count, size + len(entry.data)
        if place and place == last and count <= _MOST_MESSAGES and size < _MOST_BYTES:
            groups[-1].append(entry)
        else:
            groups.append([entry])
            last, count, size = place, entry.count, len(entry.data)
    return [group[0] if len(group) == 1 else _as_one(group) for group in groups]


def _as_one(runs: list[Entry]) -> Entry:
    data = b"\n".join([run.data for run in runs])
    return replace(runs[0], data=data, count=sum([run.count for run in runs]))
