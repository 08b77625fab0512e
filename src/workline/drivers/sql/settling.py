"""Carrying out verdicts on claimed messages."""

from workline.drivers.records import Action, Settlement, Verdict
from workline.drivers.sql.admitting import admit, advance, break_groups, hold_name
from workline.drivers.sql.claiming import set_queue
from workline.drivers.sql.claims import ClaimRow, pack
from workline.drivers.sql.ledger import Ledger
from workline.drivers.sql.tables import CLAIMED, FAILED, READY, Stored

Judged = list[tuple[Stored, Verdict]]


def settle(ledger: Ledger, queue: str, settlement: Settlement, claims: dict[str, ClaimRow]) -> bool:
    """Apply a settlement to one of these locked claims. Returns False if its claim is gone."""
    claim = claims.get(settlement.token)
    if not claim or claim.queue != queue or (settlement.if_expired and claim.expires > ledger.now):
        return False
    judged, left = ledger.carve(claim.rows(), settlement.verdicts)
    if left:
        claim.packed = pack(left)
        ledger.tables.write("update_claim", claim.packed, claim.token)
    else:
        ledger.tables.write("delete_claim", claims.pop(claim.token).token)
    if judged:
        _account(ledger, queue, settlement, judged)
        ack = Action.ACK
        _bring_back(ledger, queue, [pair for pair in judged if pair[1].action is not ack])
        _ack(ledger, queue, [pair for pair in judged if pair[1].action is ack])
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
    ledger.shift(returned, CLAIMED, READY)
    ledger.rewrite(rewritten)
    break_groups(ledger, [row for row, verdict in judged if verdict.breaks_group])
