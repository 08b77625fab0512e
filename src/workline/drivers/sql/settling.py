"""Carrying out verdicts on claimed messages, and an operator's changes to the others."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import json
from msgspec.structs import replace

from workline.drivers.base import Change
from workline.drivers.records import Action, Row, Settlement, Verdict
from workline.drivers.sql.admitting import admit, advance, break_groups, hold_name, slot_holders
from workline.drivers.sql.claiming import set_queue
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sql.tables import BLOCKED, DELAYED, FAILED, READY, Stored

Judged = list[tuple[Stored, Verdict]]


def settle(ledger: Ledger, queue: str, settlement: Settlement) -> bool:
    """Apply a settlement, unless its claim is gone. Returns whether it was applied."""
    tables, token = ledger.tables, settlement.token
    claims = tables.run("lock_claim", token, queue)
    if not claims or (settlement.if_expired and claims[0][0] > ledger.now):
        return False
    rows = ledger.select("rows", tables.array(json.decode(claims[0][1])))
    parts = list(ledger.carve(rows, settlement.verdicts))
    if left := [row.seq for row, verdict in parts if verdict is None]:
        tables.write("update_claim", json.encode(left), token)
    else:
        tables.write("delete_claim", token)
    if judged := [(row, verdict) for row, verdict in parts if verdict is not None]:
        _account(ledger, queue, settlement, judged)
        _bring_back(ledger, queue, [pair for pair in judged if pair[1].action != Action.ACK])
        _ack(ledger, queue, [pair for pair in judged if pair[1].action == Action.ACK])
        advance(ledger)
    return True


def _account(ledger: Ledger, queue: str, settlement: Settlement, judged: Judged) -> None:
    totals = ledger.totals[queue]
    totals["busy"] += settlement.busy
    totals["runs"] += sum([row.count for row, verdict in judged if verdict.started])
    unstarted = sum([row.count for row, verdict in judged if not verdict.started])
    if unstarted and ledger.tables.run("refund_starts", unstarted, settlement.token):
        totals["started"] -= unstarted
        ledger.woken.add(queue)


def _ack(ledger: Ledger, queue: str, judged: Judged) -> None:
    ledger.remove([row for row, _ in judged])
    ledger.totals[queue]["done"] += sum([row.count for row, _ in judged])
    notes = [("result", v.id, v.result, ledger.now + v.keep) for _, v in judged if v.keep]
    follow_ups = [entry for _, verdict in judged for entry in verdict.follow_ups]
    notes += [
        ("hold", hold_name(queue, row.slot), row.id.encode(), ledger.now + row.hold)
        for row, _ in judged
        if row.hold
    ]
    if notes:
        ledger.tables.run_many("write_note", notes)
    if follow_ups:
        admit(ledger, follow_ups)


def _bring_back(ledger: Ledger, queue: str, judged: Judged) -> None:
    if not judged:
        return
    if pause := max(verdict.pause for _, verdict in judged):
        set_queue(ledger, queue, "extend_pause", ledger.now + pause)
    newest: dict[str, int] = {}
    if slots := {row.slot for row, _ in judged if row.slot and row.key}:
        ledger.tables.lock(queue, slots)
        rivals = ledger.select("slot_rows", queue, ledger.tables.array(slots))
        newest = {rival.slot: rival.seq for rival in rivals}
    superseded, returned, rewritten = [], [], []
    for row, verdict in judged:
        if newest.get(row.slot, row.seq) > row.seq:
            superseded.append(row)
        elif verdict.action == Action.RETURN:
            returned.append(row)
        else:
            row.id, row.history = row.id or verdict.id, verdict.history
            row.due = ledger.now + verdict.delay
            failed = verdict.action == Action.FAIL
            rewritten.append((row, FAILED if failed else ledger.waiting_state(row)))
    ledger.remove(superseded)
    ledger.shift(returned, READY)
    ledger.rewrite(rewritten)
    break_groups(ledger, [row for row, verdict in judged if verdict.breaks_group])


def apply_change(ledger: Ledger, rows: Sequence[Row], change: Change, target: str) -> int:
    """Make an operator's change, and return how many messages it reached."""
    rows = [row for row in rows if row.state != "claimed"]
    seqs = ledger.tables.array([row.seq for row in rows])
    locked = {stored.seq: stored for stored in ledger.select("lock_rows", seqs)}
    found = [part for row in rows for part in _still_there(ledger, row, locked.get(row.seq))]
    found = list({part.seq: part for part in found}.values())
    if change == "retry":
        found = _retry(ledger, found)
    elif change == "move":
        found = _move(ledger, found, target)
    else:
        ledger.remove(found)
        break_groups(ledger, found)
    advance(ledger)
    return sum(row.count for row in found)


def _still_there(ledger: Ledger, row: Row, at_its_seq: Stored | None) -> list[Stored]:
    span = Verdict(Action.RETURN, row.seq, row.entry.count)
    if at_its_seq and (at_its_seq.queue, at_its_seq.count) == (row.entry.queue, span.count):
        overlapping = [at_its_seq]
    else:
        query = ("rows_between", row.seq, row.seq + span.count, row.entry.queue)
        overlapping = ledger.select(*query)
        # A run that another transaction splits meanwhile is missed, until the next look.
        while (again := ledger.select(*query)) != overlapping:
            overlapping = again
    unchanged = [stored for stored in overlapping if stored.state == row.state[0]]
    return [part for part, inside in ledger.carve(unchanged, [span]) if inside]


def _retry(ledger: Ledger, rows: list[Stored]) -> list[Stored]:
    retried = []
    for row in rows:
        if row.state == DELAYED or (row.state == FAILED and _has_room(ledger, row.queue, row)):
            row.due = ledger.now
            if row.state == FAILED:
                row.history = b""
            if row.gate:
                ledger.released_groups.add(row.id)
            retried.append((row, BLOCKED if row.gate else READY))
            if row.slot:  # The next one's room depends on it.
                ledger.rewrite(retried[-1:])
    ledger.rewrite(retried)
    return [row for row, _ in retried]


def _move(ledger: Ledger, rows: list[Stored], target: str) -> list[Stored]:
    moved = []
    whole = ledger.tables.load(row.seq for row in rows if row.queue != target)
    # A row with a slot goes by itself, since the next one's room depends on it.
    for _, together in groupby(whole, lambda row: row.seq if row.slot else None):
        if fitting := [row for row in together if _has_room(ledger, target, row)]:
            entries = [replace(ledger.entry(row), queue=target) for row in fitting]
            ledger.remove(fitting)
            admit(ledger, entries)
            moved += fitting
    return moved


def _has_room(ledger: Ledger, queue: str, row: Stored) -> bool:
    """Whether a row can wait in a queue without being turned away by its slot."""
    return not row.slot or bool(row.key) or row.gate or not slot_holders(ledger, queue, [row.slot])
