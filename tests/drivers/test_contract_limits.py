"""Every driver: pauses, limits and the layers of settings."""

import time
from math import inf

import pytest

from tests.support.queues import LONG, names, settlement, want
from tests.support.waiting import wait_until
from workline.drivers.records import Action, Limits


def test_a_pause_stops_claims_on_its_queue_and_nothing_else(q, other):
    q.put("a", "b")
    claim = q.claim(1)
    q.driver.pause("q", inf)
    q.put("c")
    other.put("d")
    reply = q.ask()
    assert (reply.claim, reply.retry_in) == (None, inf)
    assert (q.stats().paused, q.stats().resumes_in) == (True, None)
    assert q.ack(claim)
    assert other.drain() == ["d"]
    q.driver.pause("q", 0)
    assert (q.stats().paused, q.stats().resumes_in) == (False, None)
    assert q.drain() == ["b", "c"]


def test_a_timed_pause_says_when_it_ends_and_does(q):
    q.put("a")
    q.driver.pause("q", LONG)
    assert q.ask().retry_in == pytest.approx(LONG, abs=100)
    assert q.stats().resumes_in == pytest.approx(LONG, abs=100)
    q.driver.pause("q", 0.05)
    assert names(wait_until(q.claim)) == ["a"]
    assert not q.stats().paused


def test_a_verdict_pauses_before_the_next_claim_and_never_shortens_a_pause(q):
    q.put("a", "b", "c")
    claim = q.claim(2)
    pausing = settlement(claim, Action.RETRY, "a", history=b"pausing", pause=LONG)
    assert q.exchange(pausing, want=want()).claim is None
    q.retry(claim, "b", pause=1)
    assert q.stats().resumes_in == pytest.approx(LONG, abs=100)
    q.driver.pause("q", 0)
    assert q.drain() == ["a", "b", "c"]


@pytest.mark.needs("rate")
class TestRate:
    def test_claims_share_it_and_retries_count(self, q):
        q.limit(rate=3, period=LONG)
        q.put(*"abcde")
        first = q.claim(2)
        assert first.limited
        q.ack(first, "a")
        q.retry(first, "b")
        assert names(q.claim()) == ["b"]
        reply = q.ask()
        assert reply.claim is None
        assert reply.retry_in == pytest.approx(LONG, abs=LONG / 20)

    def test_only_unstarted_messages_are_refunded_and_only_once(self, q):
        q.limit(rate=4, period=LONG)
        q.put(*"abcdefgh")
        claim = q.claim()
        q.give_back(claim, "a")
        assert q.claim() is None
        for _ in range(2):
            q.give_back(claim, "b", "c", started=False)
        assert names(q.claim()) == ["a", "b"]

    def test_the_last_messages_of_a_claim_are_refunded_too(self, q):
        q.limit(rate=2, period=LONG)
        q.put(*"abc")
        back = settlement(q.claim(), Action.RETURN, started=False)
        assert names(q.exchange(back, want=want()).claim) == ["a", "b"]

    def test_a_resent_want_is_charged_once(self, q):
        q.limit(rate=4, period=LONG)
        q.put(*"abcde")
        request = want(2)
        assert q.exchange(want=request).claim == q.exchange(want=request).claim
        assert names(q.claim()) == ["c", "d"]

    def test_a_place_is_free_again_after_the_period_and_the_slack(self, q):
        q.limit(rate=2, period=0.1)
        q.put(*"abcde")
        start = time.time()
        assert names(q.claim(slack=0.2)) == ["a", "b"]
        assert names(wait_until(q.claim)) == ["c", "d"]
        assert time.time() - start >= 0.299

    def test_a_new_limit_counts_the_starts_under_the_old_one(self, q):
        q.limit(rate=3, period=LONG)
        q.put(*"abcdef")
        q.claim()
        q.limit(rate=2, period=LONG)
        assert q.claim() is None
        q.limit("override", rate=4, period=LONG)
        assert names(q.claim()) == ["d"]
        q.limit("override", rate=0, period=1)
        claim = q.claim()
        assert (names(claim), claim.limited) == (["e", "f"], False)


@pytest.mark.needs("max_running")
class TestMaxRunning:
    @pytest.mark.parametrize("action", Action, ids=lambda action: action.name)
    def test_any_settlement_frees_a_place(self, q, action):
        q.limit(max_running=3)
        q.put(*"abcdef")
        first, second = q.claim(2), q.claim(2)
        assert names(second) == ["c"]
        reply = q.ask()
        assert (reply.claim, reply.retry_in) == (None, inf)
        q.settle(first, action, "a")
        assert len(names(q.claim())) == 1

    def test_it_counts_claims_made_before_it_was_set(self, q):
        q.put(*"abcd")
        claim = q.claim(3)
        q.limit(max_running=2)
        assert q.claim() is None
        q.ack(claim, "a", "b")
        assert names(q.claim()) == ["d"]


@pytest.mark.needs("rate", "max_running", "lifo")
class TestLayers:
    def test_an_override_wins_setting_by_setting_until_it_is_cleared(self, q):
        q.put(*"abcdefgh")
        q.limit("override", max_running=2)
        q.limit(rate=5, period=LONG, max_running=1, lifo=True)
        assert q.stats().declared == Limits(5, LONG, 1, True)
        assert q.stats().override == Limits(max_running=2)
        assert names(q.claim()) == ["h", "g"]
        q.limit("override", max_running=0)
        assert names(q.claim()) == ["f", "e", "d"]
        q.limit("override")
        assert q.stats().limits == q.stats().declared

    def test_a_layer_is_replaced_whole(self, q):
        q.limit(rate=1, period=0.5, lifo=True)
        q.limit(max_running=7)
        assert q.stats().declared == Limits(max_running=7)

    def test_a_want_declares_only_where_nothing_is_declared(self, q, other):
        q.put(*"abc")
        assert names(q.claim(declared=Limits(max_running=1))) == ["a"]
        assert q.claim(declared=Limits(max_running=3)) is None
        assert q.stats().declared == Limits(max_running=1)
        other.limit()
        other.claim(declared=Limits(max_running=1))
        assert other.stats().declared == Limits()
