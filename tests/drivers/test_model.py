"""Random calls go to a driver and to the model, and after each one the two must agree."""

from dataclasses import replace as changed
from functools import cache
from itertools import count
from math import inf

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace

from tests.drivers.model import Model
from tests.support.backends import fresh_namespace
from tests.support.queues import LONG, DriverQueue, names, run, seqs, single, want
from workline.drivers.records import STATES, Action, Limits, Mark, Settlement, Verdict

QUEUES = ("q", "other")
SETTINGS = settings(
    max_examples=150,
    stateful_step_count=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
KINDS = ("run", "run", "single", "ordered", "latest", "unique", "unique", "group", "again")
#: What a backend must have for each kind of entry that not all can store.
NEEDS = {
    "ordered": ["ordered_by"],
    "latest": ["latest_by"],
    "unique": ["unique_by"],
    "group": ["send_group", "ordered_by", "unique_by"],
    "again": ["status"],
}
LIMITS = ("rate", "max_running", "lifo")


def one_of(*values):
    """A value that is repeated is drawn more often, and the first is the simplest."""
    return st.sampled_from(values)


queues = one_of("q", "q", "q", "other")
limits = st.builds(
    lambda rate, max_running, lifo: Limits(rate, None if rate is None else LONG, max_running, lifo),
    one_of(None, None, 0, 4, 15),
    one_of(None, None, 0, 2, 6),
    one_of(None, False, True),
)


def timeless(entry):
    """An entry with its delay rounded. A failed message has none that matters."""
    return replace(entry, delay=0.0 if entry.failed else round(entry.delay / LONG) * LONG)


def one_by_one(row):
    """Split a row into one for each of its messages."""
    lines = row.entry.data.split(b"\n")
    assert len(lines) == row.entry.count
    return [
        replace(row, entry=replace(row.entry, data=line, count=1), seq=row.seq + offset)
        for offset, line in enumerate(lines)
    ]


def joined(verdicts):
    """Join neighbouring bare verdicts, as a consumer does."""
    spans = []
    for verdict in verdicts:
        last = spans[-1] if spans else None
        bare = verdict == Verdict(verdict.action, verdict.seq, started=verdict.started)
        if bare and last and verdict == replace(last, seq=last.seq + last.count, count=1):
            spans[-1] = replace(last, count=last.count + 1)
        else:
            spans.append(verdict)
    return spans


class Comparison(RuleBasedStateMachine):
    def __init__(self, backend, has):
        """It draws only what `has(*features)` says that the backend has a place for."""
        super().__init__()
        self.has = has
        self.kinds = [kind for kind in KINDS if has(*NEEDS.get(kind, ()))]
        self.driver = changed(backend, namespace=fresh_namespace()).driver()
        self.model = Model(has("exact_place"))
        self.names = (f"m{n}" for n in count())
        self.indexed = []
        self.claims = []
        #: The row that each of the model's messages, gone ones too, was last seen in.
        self.seen = {}

    def teardown(self):
        self.driver.close()

    def draw_entries(self, draw):
        entries = []
        kinds = draw(st.lists(one_of(*self.kinds), min_size=1, max_size=4))
        for kind in kinds:
            place = {"queue": draw(queues), "priority": draw(one_of(0, 0, 0, 1, -1))}
            if kind == "run":
                entries.append(
                    run(*(next(self.names) for _ in range(draw(one_of(1, 3, 6)))), **place)
                )
            elif kind == "again":
                entries += [draw(one_of(*self.indexed))] if self.indexed else []
            elif kind == "group":
                gate = self.draw_single(draw, draw(one_of("single", "ordered", "unique")), place)
                members = draw(st.lists(one_of("single", "ordered"), max_size=3))
                place["queue"] = draw(queues)
                entries += [self.draw_single(draw, m, place, group=gate.id) for m in members]
                # When in its batch an empty group fires is the driver's business, so it is last.
                entries.append(replace(gate, gate=True, failed=False))
                break
            else:
                entries.append(self.draw_single(draw, kind, place))
        # Whether a message that its own batch supersedes blocks a failed one is left open too.
        return [replace(e, failed=False) for e in entries] if "latest" in kinds else entries

    def draw_single(self, draw, kind, place, **fields):
        key = draw(one_of("a", "b"))
        fields |= {
            "single": {},
            "ordered": {"key": key},
            "latest": {"key": key, "slot": f"Latest:{key}"},
            "unique": {"slot": f"Unique:{key}", "hold": LONG if key == "b" else 0.0},
        }[kind]
        fields |= draw(one_of({}, {}, {}, {"delay": LONG}, {"failed": True, "history": b"old"}))
        return single(next(self.names), **place, **fields)

    def draw_verdict(self, draw, name, seq):
        options = [
            *[Verdict(Action.ACK, seq)] * 3,
            Verdict(Action.ACK, seq, id=name, result=name.encode(), keep=LONG),
            Verdict(Action.RETURN, seq),
            Verdict(Action.RETURN, seq, started=False),
            Verdict(Action.RETRY, seq, id=name, history=b"retried"),
            Verdict(Action.RETRY, seq, id=name, history=b"backing off", delay=LONG),
            Verdict(Action.FAIL, seq, id=name, history=b"failed"),
            Verdict(Action.FAIL, seq, started=False, id=name, history=b"old", breaks_group=True),
        ]
        return draw(one_of(*[v for v in options if not v.keep or self.has("keep_result")]))

    def draw_settlement(self, draw, claim):
        verdicts = {
            name: self.draw_verdict(draw, name, seq)
            for name, seq in sorted(seqs(claim).items(), key=lambda pair: pair[1])
            if draw(one_of(True, True, True, False))
        }
        # Only the last has follow-ups: how they fall among later verdicts is left open.
        for last in list(verdicts.values())[-1:]:
            if last.action == Action.ACK and draw(st.booleans()):
                last.follow_ups = self.draw_entries(draw)
            if last.action == Action.RETRY:
                last.pause = draw(one_of(0.0, 0.0, LONG))
        if_expired = draw(one_of(False, False, False, True))
        return Settlement(claim.token, joined(verdicts.values()), 0.5, if_expired), verdicts

    @initialize(lifo=one_of(False, False, True))
    def choose_order(self, lifo):
        if lifo:
            self.configure("q", "declared", Limits(lifo=True))

    @rule(data=st.data(), number=one_of(None, None, None, 1, 2, 3))
    def put(self, data, number):
        entries = self.draw_entries(data.draw)
        mark = Mark("tick", "t", number) if number and self.has("schedule") else None
        assert self.driver.put(entries, mark) == self.model.put(entries, mark)
        self.indexed += [e for e in entries if e.id and not (e.slot or e.gate or e.group)]

    @rule(data=st.data(), queue=queues, size=one_of(0, 1, 2, 5, 20), resend=st.booleans())
    def exchange(self, data, queue, size, resend):
        model, draw = self.model, data.draw
        claims = [claim for claim in self.claims if claim.queue == queue]
        claims = claims[-1:] + [claim for claim in claims[:-1] if model.held(claim.token)]
        drawn = [self.draw_settlement(draw, claim) for claim in claims[:3] if draw(one_of(1, 1, 0))]
        lease, declared = draw(one_of(LONG, 0.0)), draw(one_of(None, None, Limits(max_running=9)))
        declared = declared if self.has(*LIMITS) else None
        request = want(size, lease, declared=declared) if size else None
        call = (queue, [settlement for settlement, _ in drawn], request)

        reply = self.driver.exchange(*call)
        assert reply.lost == [
            s.token for s, verdicts in drawn if not model.settle(queue, s, verdicts)
        ]
        taken = model.claim(queue, request) if request else []
        assert names(reply.claim) == [message.name for message in taken]
        if taken:
            self.claims.append(reply.claim)
            assert reply.claim.limited == bool(model.queues[queue].limits.rate)
            histories = [p.history for p in reply.claim.pieces for _ in range(p.count)]
            assert histories == [message.entry.history for message in taken]
        if request:
            self.check_retry_in(queue, reply.retry_in)
        if resend:
            assert seqs(self.driver.exchange(*call).claim) == seqs(reply.claim)

    @rule(data=st.data(), queue=queues)
    def work(self, data, queue):
        """Most of a queue's life is sends and claims, so they are drawn more often."""
        self.put(data, None)
        self.exchange(data, queue, 3, resend=False)

    @rule(queue=queues)
    def drain(self, queue):
        """Ack all that can be claimed, to reach what lies behind keys, gates and slots."""
        expected = []
        while taken := self.model.claim(queue, request := want(4)):
            acks = {message.name: Verdict(Action.ACK, 0) for message in taken}
            self.model.settle(queue, Settlement(request.token, []), acks)
            expected += acks
        assert DriverQueue(self.driver, queue).drain(4) == expected

    def check_retry_in(self, name, seconds):
        """It may be early, but neither late nor so early that a consumer spins."""
        queue = self.model.queues[name]
        if self.model.claimable(name):
            assert seconds == 0
            return
        assert seconds > LONG / 2
        cap = queue.limits.max_running or inf
        waiting = self.model.listed(name, "ready") or self.model.listed(name, "delayed")
        if waiting and queue.pause < inf and len(self.model.listed(name, "claimed")) < cap:
            assert seconds < LONG * 2

    @rule(lease=one_of(LONG, 0.0), start=one_of(0, 1))
    def renew(self, lease, start):
        tokens = [claim.token for claim in self.claims[start::2]]
        gone = [token for token in tokens if not self.model.held(token)]
        assert sorted(self.driver.renew(tokens, lease)) == sorted(gone)
        self.model.leases |= dict.fromkeys(tokens, lease)

    @rule(queue=queues, layer=one_of("declared", "override"), limits=limits)
    def configure(self, queue, layer, limits):
        limits = limits if self.has(*LIMITS) else Limits()
        self.driver.configure(queue, layer, limits)
        setattr(self.model.queues[queue], layer, limits)

    @rule(queue=queues, seconds=one_of(0.0, 0.0, 0.0, LONG, inf))
    def pause(self, queue, seconds):
        self.driver.pause(queue, seconds)
        self.model.queues[queue].pause = seconds

    @rule(data=st.data(), change=one_of("retry", "delete", "move"), to=one_of("other", "q"))
    def change(self, data, change, to):
        """Change messages that were seen in one state, which they may since have left."""
        places = sorted({(row.entry.queue, row.state) for row in self.seen.values()})
        if not places:
            return
        queue, state = data.draw(one_of(*places))
        there = [
            m for m, row in self.seen.items() if (row.entry.queue, row.state) == (queue, state)
        ]
        chosen = data.draw(st.lists(one_of(*there[-6:]), min_size=1, max_size=3, unique=True))
        # A gate goes by itself, since a change to one of its members may change its state.
        chosen = [m for m in chosen if not m.entry.gate] or chosen[:1]
        chosen.sort(key=lambda message: self.seen[message].seq)
        rows = [self.seen[message] for message in chosen]
        expected = self.model.change(chosen, state, change, to)
        assert self.driver.change(rows, change, to) == expected

    @invariant()
    def messages_agree(self):
        stats = self.driver.stats(QUEUES)
        for queue in QUEUES:
            for state in STATES:
                expected = self.model.listed(queue, state)
                assert getattr(stats[queue], state) == len(expected), (queue, state)
                if expected:
                    self.check_scan(queue, state, expected)
            order = [self.seen[m].seq for m in self.model.messages if m.entry.queue == queue]
            assert order == sorted(set(order))
            self.check_settings(self.model.queues[queue], stats[queue])

    def check_scan(self, queue, state, expected):
        lifo = state == "ready" and self.model.queues[queue].limits.lifo
        scanned = DriverQueue(self.driver, queue).rows(state, limit=7)
        rows = [part for row in scanned for part in one_by_one(row)[:: -1 if lifo else 1]]
        if state != "ready":
            rows.sort(key=lambda row: (-row.entry.priority, row.seq))
            expected = sorted(
                expected, key=lambda m: (-m.entry.priority, self.model.messages.index(m))
            )
        assert [timeless(row.entry) for row in rows] == [timeless(m.entry) for m in expected]
        for message, row in zip(expected, rows, strict=True):
            pending = len(self.model.members(message)) if message.entry.gate else 0
            assert (row.state, row.pending) == (state, pending)
            assert row.seq == self.seen.get(message, row).seq
            self.seen[message] = row

    def check_settings(self, queue, stats):
        assert (stats.declared, stats.override) == (queue.declared or Limits(), queue.override)
        assert (stats.paused, bool(stats.resumes_in)) == (queue.pause > 0, queue.pause == LONG)
        if self.has("exact_counters"):
            assert (stats.done, stats.runs, stats.busy) == (queue.done, queue.runs, queue.busy)

    @rule()
    def look_up(self):
        model = self.model
        for message in list(self.seen)[-10:]:
            row, expected = self.driver.find(message.name), model.find(message.name)
            assert (row and timeless(row.entry)) == (expected and timeless(expected.entry))
        assert self.driver.notes("result") == model.results
        live = {
            token: {m.name for m in held} for token in model.leases if (held := model.held(token))
        }
        expired = {token: held for token, held in live.items() if not model.leases[token]}
        for tokens, expected in [(list(model.leases), live), (None, expired)]:
            assert {c.token: set(names(c)) for c in self.driver.abandoned(tokens)} == expected


@pytest.mark.usefixtures("expired_claims_stay")
def test_the_driver_agrees_with_the_model(backend):
    has = cache(backend.kind.supports)
    # Without keys and limits there are far fewer states to reach.
    # PostgreSQL shares its rules with SQLite, and takes long to make each example's tables.
    thorough = has("ordered_by", *LIMITS) and backend.name != "postgres"
    chosen = SETTINGS if thorough else settings(SETTINGS, max_examples=30)
    run_state_machine_as_test(lambda: Comparison(backend, has), settings=chosen)
