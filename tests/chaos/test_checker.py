"""Each rule, on small written ledgers: the breach it must find, and the excuse it must take."""

from contextlib import closing

import pytest

from tests.chaos import messages as m
from tests.chaos.checker import check
from tests.chaos.ledger import Event, Ledger
from tests.chaos.plan import Plan
from tests.chaos.pulse import PERIOD
from tests.chaos.story import Story, Traits

A, B, SUPERVISOR = 11, 12, 10
#: The next number with the key of number 0.
SAME_KEY = m.KEYS


class Script:
    """Two workers that are in touch for ten seconds, unless something else is said."""

    def __init__(self, folder):
        self._plan = Plan(folder=str(folder), seed=0, messages=0, faults=0, seconds=10, slack=0)
        self._records = []
        self._away = {A: (0, 0), B: (0, 0), SUPERVISOR: (0, 0)}
        self._ends = dict.fromkeys(self._away, 10)

    def say(self, at, pid, event, *fields, **more):
        self._records.append((at, pid, event, fields, more))

    def send(self, cls, number, at=0.1, id="", confirmed=True):
        self.say(at, 1, Event.TRIED, cls, number, 1)
        if confirmed:
            self.say(at, 1, Event.CONFIRMED, cls, number, 1, id)

    def run(self, pid, cls, number, start, end=None, *, id="", tag="", attempt=1, raises=False):
        self.say(start, pid, Event.STARTED, cls, number, attempt, id)
        if end:
            self.say(end, pid, Event.RAISED if raises else Event.RETURNED, cls, number, tag=tag)

    def kill(self, pid, at):
        self.say(at, 1, Event.KILLED, number=pid)
        self._ends |= dict.fromkeys(self._ends if pid == SUPERVISOR else [pid], at)

    def freeze(self, pid, start, end):
        self._away[pid] = start, end

    def broken(self, **traits):
        for pid in (SUPERVISOR, A, B):
            self.say(0, pid, Event.BORN, number=1 if pid == SUPERVISOR else SUPERVISOR)
            start, end = self._away[pid]
            for step in range(1, round(self._ends[pid] / PERIOD)):
                if not start < step * PERIOD < end:
                    self.say(step * PERIOD, pid, Event.PULSE)
            if self._ends[pid] == 10:
                self.say(10, pid, Event.LEFT)
        with closing(Ledger(self._plan.path("ledger"))) as ledger:
            for at, pid, event, fields, more in sorted(self._records, key=lambda each: each[0]):
                ledger.write(event, *fields, **more, at=at, pid=pid)
        return set(check(Story(self._plan, Traits(**traits))))


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path)


def only(rule, broken):
    return {rule} if broken else set()


@pytest.mark.parametrize("confirmed", [True, False])
def test_only_a_confirmed_send_must_be_handled(script, confirmed):
    script.send(m.Plain, 0, confirmed=confirmed)
    assert script.broken() == only("lost", confirmed)


def test_a_message_must_have_been_sent(script):
    script.run(A, m.Plain, 0, 1, 1.1)
    assert script.broken() == {"invented"}


@pytest.mark.parametrize(
    ("fault", "relayed", "broken"),
    [
        (("freeze", B, 0, 0), False, True),
        (("kill", A, 2.04), False, False),
        (("kill", A, 2.06), False, True),
        (("freeze", A, 2.02, 3.5), False, False),
        (("freeze", A, 2.02, 2.4), False, True),
        (("freeze", A, 2.1, 3.5), False, True),
        (("freeze", SUPERVISOR, 2.02, 3.5), True, False),
        (("freeze", SUPERVISOR, 2.02, 3.5), False, True),
    ],
)
def test_a_repeat_needs_a_fault_within_50_ms(script, fault, relayed, broken):
    script.send(m.Plain, 0)
    script.run(A, m.Plain, 0, 1, 2)
    script.run(B, m.Plain, 0, 5, 5.1)
    getattr(script, fault[0])(*fault[1:])
    assert script.broken(relayed=relayed) == only("repeated", broken)


def test_the_50_ms_stand_still_while_the_backend_is_down(script):
    script.send(m.Plain, 0)
    script.run(A, m.Plain, 0, 1, 2)
    script.say(1.99, 1, Event.OUTAGE, tag="2.3")
    script.kill(A, 2.32)
    script.run(B, m.Plain, 0, 5, 5.1)
    assert not script.broken()


@pytest.mark.parametrize(("killed_at", "broken"), [(2, False), (4, True)])
def test_a_later_kill_does_not_excuse_a_stolen_claim(script, killed_at, broken):
    script.send(m.Slow, 0)
    script.run(A, m.Slow, 0, 1)
    script.run(B, m.Slow, 0, 3, 5)
    script.kill(A, killed_at)
    assert script.broken() == only("repeated", broken)


@pytest.mark.parametrize(
    ("follow_ups", "broken"), [(["b"], set()), (["a"], {"unfenced"}), (["a", "b"], {"unfenced"})]
)
def test_only_the_last_claim_sends_follow_ups(script, follow_ups, broken):
    script.send(m.Parent, 0)
    script.run(A, m.Parent, 0, 1, 4, tag="a")
    script.freeze(A, 1.01, 3.99)
    script.run(B, m.Parent, 0, 3, 3.1, tag="b")
    for at, id in enumerate(follow_ups, 5):
        script.run(B, m.Child, 0, at, at + 0.1, id=id)
    assert script.broken() - {"repeated"} == broken


@pytest.mark.parametrize("stored_claims", [True, False])
def test_a_broken_connection_excuses_a_repeat_only_where_it_ends_claims(script, stored_claims):
    script.send(m.Plain, 0)
    script.run(A, m.Plain, 0, 1, 2)
    script.say(1.5, 1, Event.CUT, number=SUPERVISOR, tag="1.51")
    script.run(B, m.Plain, 0, 3, 3.1)
    broken = script.broken(relayed=True, stored_claims=stored_claims)
    assert broken == only("repeated", stored_claims)


@pytest.mark.parametrize(("cut", "broken"), [(True, False), (False, True)])
def test_half_a_settlement_may_leave_a_copy_where_calls_are_not_atomic(script, cut, broken):
    script.send(m.Parent, 0)
    script.run(A, m.Parent, 0, 1, 1.1, tag="a")
    script.kill(A, 1.11)
    if cut:
        script.say(1.12, 1, Event.CUT, number=SUPERVISOR, tag="1.13")
    script.run(B, m.Parent, 0, 3, 3.1, tag="b")
    script.run(B, m.Child, 0, 4, 4.1, id="a")
    script.run(B, m.Child, 0, 5, 5.1, id="b")
    found = script.broken(relayed=True, stored_claims=False, atomic_calls=False)
    assert ("unfenced" in found) == broken


@pytest.mark.parametrize("raises", [True, False])
def test_only_an_exception_uses_an_attempt(script, raises):
    script.send(m.Flaky, 0)
    script.run(A, m.Flaky, 0, 1, 1.5 if raises else None, raises=True)
    script.kill(A, 2)
    script.run(B, m.Flaky, 0, 3, 3.1, attempt=2)
    assert script.broken() == only("miscounted", not raises)


@pytest.mark.parametrize("cls", [m.Step, m.Latest])
@pytest.mark.parametrize(("start", "broken"), [(0.5, True), (2.05, True), (3, False)])
def test_a_key_runs_in_order_and_one_at_a_time(script, cls, start, broken):
    script.send(cls, 0)
    script.send(cls, SAME_KEY)
    script.run(A, cls, 0, 2, 2.1)
    script.run(B, cls, SAME_KEY, start, start + 0.1)
    assert script.broken() == only("disordered", broken)


@pytest.mark.parametrize(("handled", "broken"), [(0, True), (SAME_KEY, False)])
def test_the_latest_of_a_key_is_handled(script, handled, broken):
    script.send(m.Latest, 0)
    script.send(m.Latest, SAME_KEY, at=0.2)
    script.run(A, m.Latest, handled, 1, 1.1)
    assert script.broken() == only("lost", broken)


@pytest.mark.parametrize(("sent_at", "broken"), [(0.5, True), (2, False)])
def test_a_unique_key_is_taken_until_its_message_is_done(script, sent_at, broken):
    script.send(m.Once, 0, id="a")
    script.run(A, m.Once, 0, 1, 1.1, id="a")
    script.send(m.Once, SAME_KEY, at=sent_at, id="b")
    script.run(A, m.Once, SAME_KEY, 3, 3.1, id="b")
    assert script.broken() == only("not_unique", broken)


def test_a_key_is_free_at_the_end(script):
    script.send(m.Once, 0, id="a")
    script.run(A, m.Once, 0, 1, 1.1, id="a")
    script.send(m.Once, SAME_KEY, at=5, id="a")
    script.say(5, 1, Event.PROBE, m.Once, SAME_KEY)
    assert script.broken() == {"not_unique"}


@pytest.mark.parametrize(("start", "broken"), [(1.65, True), (3, False)])
def test_then_waits_for_its_last_member(script, start, broken):
    script.send(m.Then, 0)
    for number in range(1, m.GROUP_SIZE + 1):
        script.send(m.Member, number)
        script.run(A, m.Member, number, 1 + number / 10, 1.09 + number / 10)
    script.run(B, m.Then, 0, start, start + 0.1)
    assert script.broken() == only("early", broken)


def test_a_delay_is_waited_out(script):
    script.send(m.Later, 0, at=1)
    script.run(A, m.Later, 0, 1 + m.DELAY / 2, 2)
    assert script.broken() == {"early"}


@pytest.mark.parametrize(("second_id", "broken"), [("a", False), ("b", True)])
def test_a_tick_may_run_twice_but_not_be_sent_twice(script, second_id, broken):
    script.run(A, m.Tick, 250, 1, id="a")
    script.kill(A, 2)
    script.run(B, m.Tick, 250, 3, 3.1, id=second_id)
    assert script.broken() == only("stored_twice", broken)


@pytest.mark.parametrize(("cls", "limit"), [(m.Paced, m.RATE), (m.Capped, m.MAX_RUNNING)])
@pytest.mark.parametrize("extra", [0, 1])
def test_limits_are_not_passed(script, cls, limit, extra):
    for number in range(limit + extra):
        script.send(cls, number)
        script.run(A + number % 2, cls, number, 1 + number / 60, 3)
    assert script.broken() == only("over_limit", extra)
