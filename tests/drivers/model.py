"""What a driver does, said as plainly as possible: one record for each message, and no clock.

A message is named by its data. A delay, lease, pause or period is either zero or never ends.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf

from msgspec.structs import replace

from workline.drivers.records import GROUP_BROKEN, Action, Entry, Limits, in_force


@dataclass(eq=False)
class Message:
    """One stored message."""

    entry: Entry
    #: The token of the claim that holds it.
    token: str | None = None
    #: It was stored anew with a history, ahead of the others of its priority.
    ahead: bool = False

    @property
    def name(self):
        return self.entry.data.decode()

    def update(self, **fields):
        self.entry = replace(self.entry, **fields)


@dataclass
class Queue:
    """A queue's settings and counters."""

    declared: Limits | None = None
    override: Limits = field(default_factory=Limits)
    pause: float = 0.0
    #: By token, the starts that count against its rate limit.
    starts: Counter = field(default_factory=Counter)
    #: By slot, the id of the acked message that still holds it.
    holds: dict = field(default_factory=dict)
    done: int = 0
    runs: int = 0
    busy: float = 0.0

    @property
    def limits(self):
        return in_force(self.declared or Limits(), self.override)


class Model:
    """One namespace. Without `exact_place`, a message whose history changes is stored anew."""

    def __init__(self, exact_place=True):
        self.exact_place = exact_place
        #: In order of seq.
        self.messages = []
        self.queues = defaultdict(Queue)
        #: By token, the length of the claim's lease.
        self.leases = {}
        self.results = {}
        self.mark = -inf

    def find(self, message_id):
        return next((m for m in self.messages if m.entry.id == message_id), None)

    def members(self, gate):
        return [m for m in self.messages if m.entry.group == gate.entry.id]

    def held(self, token):
        return [m for m in self.messages if m.token == token]

    def state(self, message):
        entry = message.entry
        if message.token:
            return "claimed"
        if entry.failed:
            return "failed"
        if entry.gate or (entry.key and self._sharing(entry, "key")[0] is not message):
            return "blocked"
        return "delayed" if entry.delay else "ready"

    def listed(self, queue, state):
        """A state's messages, in claim order."""
        found = [m for m in self.messages if m.entry.queue == queue and self.state(m) == state]
        if state == "ready" and self.queues[queue].limits.lifo:
            found.reverse()
        return sorted(found, key=lambda m: (-m.entry.priority, not m.ahead))

    def put(self, entries, mark=None):
        if mark:
            if mark.number <= self.mark:
                return {}
            self.mark = mark.number
        turned_away = {}
        for entry in entries:
            if entry.id and self.find(entry.id):
                continue
            if not entry.failed and (holder := self._holder(entry)):
                turned_away[entry.id] = holder
            else:
                self._store(entry)
        self._open_gates()
        return turned_away

    def claimable(self, name):
        """The messages that a claim of any size would take."""
        queue, ready = self.queues[name], self.listed(name, "ready")
        limits = queue.limits
        room = 0 if queue.pause else len(ready)
        if limits.max_running:
            room = min(room, limits.max_running - len(self.listed(name, "claimed")))
        if limits.rate:
            room = min(room, limits.rate - queue.starts.total())
        return ready[: max(room, 0)]

    def claim(self, name, want):
        """Return the messages claimed, in the order to handle them."""
        queue = self.queues[name]
        if queue.declared is None:
            queue.declared = want.declared
        taken = self.claimable(name)[: want.count]
        for message in taken:
            message.token = want.token
        self.leases[want.token] = want.lease
        if queue.limits.rate:
            queue.starts[want.token] = len(taken)
        return taken

    def settle(self, name, settlement, verdicts):
        """Apply `verdicts`, which are by message name. Returns whether the claim was there."""
        queue, token = self.queues[name], settlement.token
        held = self.held(token)
        if not held or (settlement.if_expired and self.leases[token]):
            return False
        judged = [(m, verdicts[m.name]) for m in held if m.name in verdicts]
        queue.busy += settlement.busy if judged else 0
        rewritten = [m for m, verdict in judged if self._is_stored_anew(m, verdict)]
        for message, verdict in judged:
            message.token = None
            queue.runs += verdict.started
            if not verdict.started and token in queue.starts:
                queue.starts[token] -= 1
            if verdict.action == Action.ACK:
                self._ack(queue, message, verdict)
            else:
                self._bring_back(queue, message, verdict)
        self.put([entry for _, verdict in judged for entry in verdict.follow_ups])
        for message in rewritten:
            self.messages.remove(message)
            self.messages.append(Message(message.entry, ahead=True))
        return True

    def change(self, messages, state, change, target):
        """Change those of these messages that are still in `state`, and return how many."""
        found = [m for m in messages if m in self.messages and self.state(m) == state != "claimed"]
        step = {"retry": self._retry, "delete": self._delete, "move": self._move}[change]
        changed = sum(step(message, state, target) for message in found)
        self._open_gates()
        return changed

    def _is_stored_anew(self, message, verdict):
        changes = verdict.action == Action.RETRY and verdict.history != message.entry.history
        return not self.exact_place and (changes or verdict.action == Action.FAIL)

    def _sharing(self, entry, what):
        """The messages of an entry's queue that have its key, or its slot."""
        return [
            m
            for m in self.messages
            if (m.entry.queue, getattr(m.entry, what)) == (entry.queue, getattr(entry, what))
            and not m.entry.gate
        ]

    def _holder(self, entry):
        """The id of the message that turns this entry away."""
        if not entry.slot or entry.key or entry.gate:
            return None
        waiting = (m.entry.id for m in self._sharing(entry, "slot") if not m.entry.failed)
        return next(waiting, self.queues[entry.queue].holds.get(entry.slot))

    def _store(self, entry):
        if entry.key and not entry.gate:
            for older in self._sharing(entry, "slot") if entry.slot else ():
                if not older.token:
                    self.messages.remove(older)
            if self._sharing(entry, "key"):
                entry = replace(entry, failed=False)
        lines = entry.data.split(b"\n")
        self.messages += [Message(replace(entry, data=line, count=1)) for line in lines]

    def _open_gates(self):
        for gate in [m for m in self.messages if m.entry.gate and not m.entry.failed]:
            if not self.members(gate):
                self.messages.remove(gate)
                self.put([replace(gate.entry, gate=False, delay=0.0)])
                return

    def _break_group(self, member):
        gate = self.find(member.entry.group) if member.entry.group else None
        if gate and gate.entry.gate and not gate.entry.failed:
            gate.update(failed=True, history=GROUP_BROKEN, delay=0.0)

    def _ack(self, queue, message, verdict):
        self.messages.remove(message)
        queue.done += 1
        if verdict.keep:
            self.results[verdict.id] = verdict.result
        if message.entry.hold:
            queue.holds[message.entry.slot] = message.entry.id

    def _bring_back(self, queue, message, verdict):
        queue.pause = max(queue.pause, verdict.pause)
        entry = message.entry
        if entry.key and entry.slot and self._sharing(entry, "slot")[-1] is not message:
            self.messages.remove(message)
        elif verdict.action != Action.RETURN:
            failed = verdict.action == Action.FAIL
            message.update(
                id=verdict.id, history=verdict.history, delay=verdict.delay, failed=failed
            )
            if verdict.breaks_group:
                self._break_group(message)

    def _retry(self, message, state, _):
        if state == "delayed":
            message.update(delay=0.0)
        elif state == "failed" and not self._holder(message.entry):
            message.update(failed=False, history=b"", delay=0.0)
        else:
            return False
        return True

    def _delete(self, message, *_):
        self.messages.remove(message)
        self._break_group(message)
        return True

    def _move(self, message, _, target):
        entry = replace(message.entry, queue=target)
        if target == message.entry.queue or self._holder(entry):
            return False
        self.messages.remove(message)
        self._store(entry)
        return True
