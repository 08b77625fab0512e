"""Every driver: keys, and the two kinds of slot."""

import pytest

from tests.support.queues import LONG, names, run, settlement, single, want
from tests.support.waiting import wait_until
from workline.drivers.records import Action

LATEST = {"key": "k", "slot": "Type:k"}
UNIQUE = {"slot": "Type:k"}


def put_keyed(q, *names):
    """Put messages whose key is the first letter of their name."""
    q.driver.put([single(name, q.name, key=name[0]) for name in names])


@pytest.mark.needs("ordered_by")
class TestKeys:
    def test_only_the_head_of_each_key_can_be_claimed(self, q, other):
        put_keyed(q, "a1", "a2", "b1", "a3", "b2")
        put_keyed(other, "a9")
        assert q.counts() == {"ready": 2, "blocked": 3}
        claim = q.claim()
        assert (names(claim), q.claim()) == (["a1", "b1"], None)
        assert other.drain() == ["a9"]
        assert names(q.exchange(settlement(claim, Action.ACK, "a1"), want=want()).claim) == ["a2"]

    def test_a_released_message_goes_ahead_of_newer_ones(self, q):
        put_keyed(q, "a1", "a2")
        q.put("newer")
        assert q.drain(1) == ["a1", "a2", "newer"]
        put_keyed(q, "a3")
        assert q.counts() == {"ready": 1}

    def test_a_head_holds_its_key_until_it_is_acked(self, q):
        put_keyed(q, "a1", "a2")
        q.give_back(q.claim())
        q.retry(q.claim(), delay=LONG)
        assert q.counts() == {"delayed": 1, "blocked": 1}
        q.change("a1", "retry")
        q.fail(q.claim())
        assert q.counts() == {"failed": 1, "blocked": 1}
        q.change("a1", "retry")
        assert q.drain() == ["a1", "a2"]

    def test_deleting_releases_the_key_only_if_it_was_the_head(self, q):
        put_keyed(q, "a1", "a2", "a3", "a4")
        q.fail(q.claim())
        q.change("a2", "delete")
        assert q.counts() == {"failed": 1, "blocked": 2}
        q.change("a1", "delete")
        assert q.drain() == ["a3", "a4"]

    def test_a_move_releases_the_key_and_joins_its_end_in_the_target(self, q, other):
        put_keyed(q, "a1", "a2")
        put_keyed(other, "a9")
        q.change("a1", "move", "other")
        assert other.counts() == {"ready": 1, "blocked": 1}
        assert (q.drain(), other.drain()) == (["a2"], ["a9", "a1"])

    @pytest.mark.needs("lifo")
    def test_priority_and_lifo_choose_among_heads_only(self, q):
        q.limit(lifo=True)
        put_keyed(q, "a1", "b1")
        q.put_one("a2", key="a", priority=9)
        put_keyed(q, "a3", "b2")
        assert q.drain(1) == ["b1", "b2", "a1", "a2", "a3"]

    def test_a_blocked_message_keeps_its_delay(self, q):
        put_keyed(q, "a1")
        q.put_one("a2", key="a", delay=LONG)
        put_keyed(q, "a3")
        assert q.counts() == {"ready": 1, "blocked": 2}
        assert q.drain() == ["a1"]
        assert (q.listed("delayed"), q.listed("blocked")) == (["a2"], ["a3"])

    def test_a_blocked_message_is_not_stored_as_failed(self, q):
        q.driver.put([single(name, key="a", failed=True) for name in ("a1", "a2")])
        assert q.counts() == {"failed": 1, "blocked": 1}


@pytest.mark.needs("latest_by")
class TestLatest:
    @pytest.mark.parametrize("fields", [{}, {"delay": LONG}, {"failed": True}], ids=str)
    def test_the_newest_supersedes_one_that_is_not_claimed(self, q, fields):
        q.put_one("old", **LATEST, **fields)
        assert (
            q.driver.put([run("between"), single("mid", **LATEST), single("new", **LATEST)]) == {}
        )
        assert (q.driver.find("old"), q.counts()) == (None, {"ready": 2})
        assert q.drain() == ["between", "new"]

    @pytest.mark.parametrize("action", Action, ids=lambda action: action.name)
    def test_a_claimed_one_is_superseded_when_it_comes_back(self, q, action):
        q.put_one("old", **LATEST)
        claim = q.claim()
        q.put_one("mid", **LATEST)
        q.put_one("new", **LATEST)
        assert q.counts() == {"claimed": 1, "blocked": 1}
        assert q.settle(claim, action)
        assert (q.driver.find("old"), q.counts()) == (None, {"ready": 1})
        assert q.drain() == ["new"]

    def test_other_types_with_the_key_keep_their_turn(self, q):
        q.put_one("old", **LATEST)
        q.put_one("another", key="k", slot="Another:k")
        q.put_one("new", **LATEST)
        assert q.counts() == {"ready": 1, "blocked": 1}
        assert q.drain() == ["another", "new"]

    def test_a_resent_message_supersedes_nothing(self, q):
        q.put_one("old", **LATEST)
        claim = q.claim()
        q.put_one("new", **LATEST)
        q.put_one("old", **LATEST)
        q.put_one("new", **LATEST)
        q.ack(claim)
        assert q.drain() == ["new"]


@pytest.mark.needs("unique_by")
class TestUnique:
    def test_the_holder_turns_others_away_while_it_waits_or_runs(self, q, other):
        assert q.driver.put([single("a", **UNIQUE), single("b", **UNIQUE)]) == {"b": "a"}
        claim = q.claim()
        assert q.put_one("c", **UNIQUE) == {"c": "a"}
        q.retry(claim, delay=LONG)
        assert q.put_one("d", **UNIQUE) == {"d": "a"}
        assert q.put_one("a", **UNIQUE) == {}
        assert q.put_one("e", slot="Type:else") == other.put_one("f", **UNIQUE) == {}
        assert q.stats().sent == 2

    @pytest.mark.parametrize(
        "end",
        [
            pytest.param(lambda q: q.fail(q.claim()), id="fail"),
            pytest.param(lambda q: q.change("a", "delete"), id="delete"),
            pytest.param(lambda q: q.change("a", "move", "other"), id="move"),
        ],
    )
    def test_without_an_ack_there_is_no_hold(self, q, end):
        q.put_one("a", **UNIQUE, hold=LONG)
        end(q)
        assert q.put_one("b", **UNIQUE) == {}
        assert q.drain() == ["b"]

    def test_an_ack_holds_the_slot_for_as_long_as_asked(self, q):
        q.driver.put([single("a", **UNIQUE, hold=LONG), single("b", slot="brief", hold=0.05)])
        q.drain()
        assert q.put_one("c", **UNIQUE) == {"c": "a"}
        wait_until(lambda: q.put_one("d", slot="brief") == {})
        assert q.drain() == ["d"]

    def test_a_message_can_send_its_own_successor(self, q):
        q.put_one("a", **UNIQUE)
        q.ack(q.claim(), follow_ups=[single("b", **UNIQUE)])
        assert q.drain() == ["b"]

    def test_a_failed_one_is_retried_only_into_a_free_slot(self, q):
        q.put_one("a", **UNIQUE)
        q.fail(q.claim())
        q.put_one("b", **UNIQUE)
        assert q.change("a", "retry") == 0
        assert q.drain() == ["b"]
        assert q.change("a", "retry") == 1
        assert q.put_one("c", **UNIQUE) == {"c": "a"}

    def test_deleting_a_failed_one_leaves_the_new_holder_alone(self, q):
        q.put_one("a", **UNIQUE, failed=True)
        q.put_one("b", **UNIQUE)
        q.change("a", "delete")
        assert q.put_one("c", **UNIQUE) == {"c": "b"}

    def test_a_move_into_a_held_slot_loses_nothing(self, q, other):
        q.put_one("a", **UNIQUE)
        other.put_one("b", **UNIQUE)
        assert q.change("a", "move", "other") == 0
        assert (q.drain(), other.drain()) == (["a"], ["b"])
