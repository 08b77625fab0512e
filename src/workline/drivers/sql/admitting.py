"""Storing new messages, and letting through those that waited behind a key or a group."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from workline.drivers.records import GROUP_BROKEN, Entry
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sql.tables import BLOCKED, CLAIMED, DELAYED, FAILED, GROUPS, READY, Stored


def admit(ledger: Ledger, entries: Sequence[Entry]) -> dict[str, str]:
    """Store entries. Returns the holder's id for each one that its slot turned away."""
    for queue in {entry.queue for entry in entries if entry.id}:
        # Seqs are drawn under this lock, so within a key their order is that of the commits.
        names = (n for e in entries if e.queue == queue for n in (e.id, e.key, e.slot) if n)
        ledger.tables.lock(queue, names)
    by_queue: dict[str, list[Entry]] = {}
    for entry in _unknown(ledger, entries):
        by_queue.setdefault(entry.queue, []).append(entry)
    turned_away: dict[str, str] = {}
    for queue, arrivals in by_queue.items():
        if any(entry.slot for entry in arrivals):
            arrivals = _supersede(ledger, queue, arrivals)
            arrivals = _deduplicate(ledger, queue, arrivals, turned_away)
        _insert(ledger, queue, arrivals)
    return turned_away


def advance(ledger: Ledger) -> None:
    """Open the gates, and unblock the keys, that earlier changes have cleared the way for.

    Whoever adds to a key, or removes from a key or a group, looks at it under its lock. So of two
    transactions that race, the later one sees what both did.
    """
    tables = ledger.tables
    while ledger.released_groups:
        groups, ledger.released_groups = ledger.released_groups, set()
        tables.lock(GROUPS, groups)
        gates = ledger.select("clear_gates", tables.array(groups))
        ledger.remove(gates)
        for gate in gates:
            ledger.totals[gate.queue]["sent"] -= 1
        admit(ledger, [replace(ledger.entry(gate), gate=False, delay=0.0) for gate in gates])
    while ledger.released_keys:
        queue, keys = ledger.released_keys.popitem()
        tables.lock(queue, keys)
        states = tables.run("unblock_heads", tables.array(keys), queue, ledger.now)
        for state in (READY, DELAYED):
            ledger.recount(queue, BLOCKED, state, states.count((state,)))


def break_groups(ledger: Ledger, members: Iterable[Stored]) -> None:
    """Fail the gates that wait for these messages."""
    if groups := {member.group for member in members if member.group}:
        ledger.tables.lock(GROUPS, groups)
        gates = ledger.select("blocked_gates", ledger.tables.array(groups))
        for gate in gates:
            gate.history = GROUP_BROKEN
        ledger.rewrite([(gate, FAILED) for gate in gates])


def slot_holders(ledger: Ledger, queue: str, slots: Iterable[str]) -> dict[str, str]:
    """The id of the message that turns others away from each of these slots, if there is one."""
    tables = ledger.tables
    slots = list(slots)
    tables.lock(queue, slots)
    # Rows before notes: an ack in between turns the one into the other.
    rows = ledger.select("slot_rows", queue, tables.array(slots))
    names = tables.array([hold_name(queue, slot) for slot in slots])
    held = tables.run("notes_named", "hold", names, ledger.now)
    holders = {name.partition(" ")[2]: bytes(holder).decode() for name, holder in held}
    return holders | {row.slot: row.id for row in rows if row.state != FAILED}


def is_unique(entry: Entry) -> bool:
    """Whether its slot's holder would turn it away."""
    return bool(entry.slot) and not (entry.key or entry.gate or entry.failed)


def stored(entry: Entry, seq: int, state: str, now: float) -> Stored:
    """The row for an entry that is sent now."""
    due = now + entry.delay
    return Stored(
        *(seq, entry.queue, state, -entry.priority, entry.count, due, due, entry.id, entry.key),
        *(entry.slot, entry.hold, entry.group, entry.gate, entry.history, entry.data),
    )


def hold_name(queue: str, slot: str) -> str:
    """The name of the note that keeps a slot taken after its message has succeeded."""
    return f"{queue} {slot}"


def _unknown(ledger: Ledger, entries: Sequence[Entry]) -> Sequence[Entry]:
    ids = [entry.id for entry in entries if entry.id]
    if not ids:
        return entries
    seen = {known for (known,) in ledger.tables.run("known_ids", ledger.tables.array(ids))}
    unknown = []
    for entry in entries:
        if entry.id not in seen:
            unknown.append(entry)
            if entry.id:
                seen.add(entry.id)
    return unknown


def _supersede(ledger: Ledger, queue: str, entries: list[Entry]) -> list[Entry]:
    newest = {entry.slot: entry for entry in entries if entry.slot and entry.key and not entry.gate}
    if not newest:
        return entries
    older = ledger.select("lock_slot_rows", queue, ledger.tables.array(newest))
    ledger.remove([row for row in older if row.state != CLAIMED])
    return [entry for entry in entries if entry.gate or newest.get(entry.slot, entry) is entry]


def _deduplicate(
    ledger: Ledger, queue: str, entries: list[Entry], turned_away: dict[str, str]
) -> list[Entry]:
    unique = [entry for entry in entries if is_unique(entry)]
    if not unique:
        return entries
    holders = slot_holders(ledger, queue, {entry.slot for entry in unique})
    for entry in unique:
        if (holder := holders.setdefault(entry.slot, entry.id)) != entry.id:
            turned_away[entry.id] = holder
    return [entry for entry in entries if entry.id not in turned_away]


def _insert(ledger: Ledger, queue: str, entries: list[Entry]) -> None:
    tables, now = ledger.tables, ledger.now
    seqs = tables.allocate(queue, [entry.count for entry in entries])
    if keys := {entry.key for entry in entries if entry.key}:
        keys = {key for (key,) in tables.run("keys_in_use", tables.array(keys), queue)}
    rows = []
    for seq, entry in zip(seqs, entries, strict=True):
        if entry.gate:
            state = FAILED if entry.failed else BLOCKED
            ledger.released_groups.add(entry.id)
        elif entry.key in keys:
            state = BLOCKED
        else:
            state = FAILED if entry.failed else DELAYED if entry.delay > 0 else READY
            if entry.key:
                keys.add(entry.key)
        rows.append(stored(entry, seq, state, now))
    ledger.add(rows)
