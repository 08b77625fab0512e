"""Every driver: a gate waits for the members of its group."""

import pytest

from tests.support.queues import LONG, names, settlement, single, want
from workline.drivers.records import GROUP_BROKEN, Action

pytestmark = pytest.mark.needs("send_group")


def group(*members, queue="q", **gate_fields):
    """Members in "q", and their gate "then"."""
    gate = single("then", queue, gate=True, **gate_fields)
    return [*(single(name, group="then") for name in members), gate]


def gate(q):
    row = q.driver.find("then")
    return row.state, row.pending


def test_the_last_ack_stores_the_gate_afresh(q):
    q.driver.put(group("a", "b"))
    claim = q.claim()
    q.put("newer")
    assert (names(claim), gate(q)) == (["a", "b"], ("blocked", 2))
    for _ in range(2):
        q.ack(claim, "b")
    assert gate(q) == ("blocked", 1)
    reply = q.exchange(settlement(claim, Action.ACK, "a"), want=want())
    assert names(reply.claim) == ["newer", "then"]
    assert not q.driver.find("then").entry.gate


def test_a_gate_may_be_in_another_queue_and_drops_its_delay(q, other):
    q.driver.put(group("a", queue="other", delay=LONG))
    assert other.counts() == {"blocked": 1}
    assert (q.drain(), other.drain()) == (["a"], ["then"])


def test_an_empty_group_fires_at_once(q):
    q.driver.put(group())
    assert q.drain() == ["then"]


def test_members_that_ended_before_the_gate_came_are_not_waited_for(q):
    *members, then = group("a", "b")
    q.driver.put(members)
    q.ack(q.claim(1))
    q.driver.put([members[1], then])
    assert gate(q) == ("blocked", 1)
    assert q.drain() == ["b", "then"]


def test_a_member_holds_the_gate_through_retries_and_failure(q):
    q.driver.put(group("a"))
    q.give_back(q.claim())
    q.retry(q.claim())
    q.fail(q.claim())
    assert gate(q) == ("blocked", 1)
    q.change("a", "retry")
    assert q.drain() == ["a", "then"]


def test_a_deleted_member_fails_the_gate(q):
    q.driver.put(group("a", "b"))
    q.change("a", "delete")
    assert q.drain() == ["b"]
    assert (gate(q), q.driver.find("then").entry.history) == (("failed", 0), GROUP_BROKEN)
    assert q.change("then", "retry") == 1
    assert q.drain() == ["then"]


def test_a_broken_gate_that_is_retried_waits_for_its_members(q):
    q.driver.put(group("a"))
    q.fail(q.claim(), breaks_group=True)
    assert (q.counts(), q.driver.find("then").entry.history) == ({"failed": 2}, GROUP_BROKEN)
    assert q.change("then", "retry") == 1
    assert (gate(q), q.driver.find("then").entry.history) == (("blocked", 1), b"")
    q.change("a", "retry")
    assert q.drain() == ["a", "then"]


def test_members_outlive_a_deleted_gate(q):
    q.driver.put(group("a"))
    assert q.change("then", "delete") == 1
    assert (q.drain(), q.counts()) == (["a"], {})


@pytest.mark.parametrize("moved", ["a", "then"])
def test_a_move_keeps_the_group_together(q, other, moved):
    q.driver.put(group("a"))
    assert q.change(moved, "move", "other") == 1
    assert gate(q) == ("blocked", 1)
    first, second = (other, q) if moved == "a" else (q, other)
    assert (first.drain(), second.drain()) == (["a"], ["then"])


@pytest.mark.needs("ordered_by")
def test_a_gate_takes_its_key_only_when_it_opens(q, other):
    q.driver.put(group("a", queue="other", key="k"))
    other.put_one("same key", key="k")
    claim = other.claim()
    q.drain()
    assert (names(claim), other.claim()) == (["same key"], None)
    other.ack(claim)
    assert other.drain() == ["then"]


def test_a_group_may_be_a_follow_up(q):
    q.put("parent")
    q.ack(q.claim(), follow_ups=group("a", "b"))
    assert q.drain() == ["a", "b", "then"]


def test_a_big_group_fires_once(q):
    members = [f"m{n}" for n in range(10_000)]
    q.driver.put(group(*members))
    assert gate(q) == ("blocked", 10_000)
    assert q.drain() == [*members, "then"]
