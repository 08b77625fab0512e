"""Every driver: leases, fencing, resent calls, and what commits with an ack."""

from math import inf

import pytest

from tests.support.queues import LONG, names, run, seqs, settlement, single, want
from tests.support.waiting import wait_until
from workline.drivers.records import Action, Settlement, Verdict

BRIEF = 0.01

pytestmark = pytest.mark.usefixtures("expired_claims_stay")


def test_a_claim_ends_with_its_last_message(q):
    q.put("a", "b", "c")
    claim = q.claim()
    assert q.ack(claim, "b")
    assert q.driver.renew([claim.token, "unknown"], LONG) == ["unknown"]
    [left] = q.driver.abandoned([claim.token, "unknown"])
    assert (left.token, left.queue) == (claim.token, "q")
    assert seqs(left) == {name: seqs(claim)[name] for name in "ac"}
    assert q.ack(claim, "a", "c")
    assert q.driver.renew([claim.token], LONG) == [claim.token]
    assert q.driver.abandoned([claim.token]) == []
    assert q.counts() == {}


def test_no_tokens_is_not_the_sweep(q):
    q.put("a")
    q.claim(lease=BRIEF)
    wait_until(q.driver.abandoned)
    assert q.driver.abandoned([]) == q.driver.renew([], LONG) == []


def test_the_sweep_finds_expired_claims_in_every_queue(q, other):
    q.put("held", "a")
    other.put_one("b", history=b"before")
    q.claim(1)
    expired = [q.claim(lease=BRIEF), other.claim(lease=BRIEF)]
    wait_until(lambda: len(q.driver.abandoned()) == 2)
    found = {claim.token: (claim.queue, claim.pieces) for claim in q.driver.abandoned()}
    assert found == {claim.token: (claim.queue, claim.pieces) for claim in expired}


def test_an_expired_claim_is_valid_until_someone_settles_it(q):
    q.put("a")
    claim = q.claim(lease=BRIEF)
    wait_until(q.driver.abandoned)
    assert q.claim() is None
    assert q.ack(claim)
    assert (q.counts(), q.driver.abandoned()) == ({}, [])


def test_a_renewal_beats_a_recovery_that_comes_after_it(q):
    q.put("a")
    claim = q.claim(lease=BRIEF)
    [seen] = wait_until(q.driver.abandoned)
    assert q.driver.renew([claim.token], LONG) == []
    assert q.driver.abandoned() == []
    assert not q.give_back(seen, if_expired=True)
    assert q.counts() == {"claimed": 1}


def test_a_renewal_may_shorten_a_lease(q):
    q.put("a")
    q.driver.renew([q.claim().token], BRIEF)
    assert names(wait_until(q.driver.abandoned)[0]) == ["a"]


@pytest.mark.parametrize("action", Action, ids=lambda action: action.name)
def test_a_recovered_claim_is_fenced(q, action):
    q.put("a")
    stale = q.claim(lease=BRIEF)
    [seen] = wait_until(q.driver.abandoned)
    assert q.give_back(seen, if_expired=True)
    fresh = q.claim()
    effects = {
        Action.ACK: {"follow_ups": [run("late")], "result": b"late", "keep": LONG},
        Action.RETRY: {"pause": LONG},
    }
    before = q.stats()
    late = settlement(stale, action, busy=5, **effects.get(action, {}))
    assert q.exchange(late).lost == [stale.token]
    assert (q.stats(), q.driver.notes("result")) == (before, {})
    assert q.ack(fresh)


def test_a_claim_cannot_settle_another_claims_messages(q):
    q.put("a", "b")
    mine, theirs = q.claim(1), q.claim(1)
    q.exchange(Settlement(mine.token, [Verdict(Action.ACK, seqs(theirs)["b"])]))
    assert q.counts() == {"claimed": 2}


def test_a_lost_settlement_does_not_stop_the_rest_of_the_exchange(q):
    q.put("a", "b")
    claim = q.claim(1)
    gone = Settlement("gone", [Verdict(Action.ACK, 1)])
    reply = q.exchange(gone, settlement(claim, Action.ACK), want=want())
    assert (reply.lost, names(reply.claim), q.counts()) == (["gone"], ["b"], {"claimed": 1})


def test_a_resent_exchange_returns_the_same_claim(q):
    q.put(*"abcde")
    done, request = settlement(q.claim(1), Action.ACK), want(2)
    first, second = q.exchange(done, want=request), q.exchange(done, want=request)
    assert first.claim == second.claim
    assert names(second.claim) == ["b", "c"]
    assert (q.counts(), q.stats().done) == ({"claimed": 2, "ready": 2}, 1)


def test_a_resent_want_finds_its_claim_behind_a_pause(q):
    q.put("a")
    request = want()
    claim = q.exchange(want=request).claim
    q.driver.pause("q", inf)
    assert q.exchange(want=request).claim == claim


def test_a_resent_verdict_on_part_of_a_claim_has_no_effect(q, other):
    q.put("a", "b", "c")
    claim = q.claim()
    acked = settlement(claim, Action.ACK, "a", busy=2, follow_ups=[run("next", queue="other")])
    paused = settlement(claim, Action.RETRY, "b", history=b"once", pause=LONG)
    q.exchange(acked, paused)
    q.driver.pause("q", 0)
    assert names(q.claim()) == ["b"]
    before = q.stats()
    assert q.exchange(acked, paused).lost == []
    assert (q.stats(), other.drain()) == (before, ["next"])


def test_failed_is_kept_with_its_history(q, backend):
    q.put("a", "b", "c", priority=3)
    claim = q.claim()
    q.fail(claim, "b", history=b"why")
    q.ack(claim, "a", "c")
    assert (q.claim(), q.counts()) == (None, {"failed": 1})
    row = q.driver.find("b")
    assert row.state == "failed"
    if backend.kind.supports("exact_place"):
        assert row.seq == seqs(claim)["b"]
    assert row.entry == single("b", priority=3, history=b"why", failed=True)


def test_a_message_may_be_stored_as_failed(q):
    q.put_one("a", failed=True, history=b"why")
    assert (q.claim(), q.listed("failed")) == (None, ["a"])


def test_follow_ups_go_to_any_queue_with_the_ack(q, other):
    q.put("a", "b")
    follow_ups = [run("c", "d"), single("e", "other"), single("f", delay=LONG)]
    reply = q.exchange(settlement(q.claim(1), Action.ACK, follow_ups=follow_ups), want=want())
    assert names(reply.claim) == ["b", "c", "d"]
    assert (other.drain(), q.listed("delayed")) == (["e"], ["f"])
    assert (q.stats().sent, other.stats().sent) == (5, 1)


@pytest.mark.needs("keep_result")
def test_a_result_is_kept_as_a_note_until_it_expires(q):
    q.driver.put([single("kept"), single("brief"), single("none")])
    claim = q.claim()
    q.ack(claim, "kept", result=b"\x00\n42", keep=LONG)
    q.ack(claim, "brief", result=b"43", keep=BRIEF)
    q.ack(claim, "none")
    wait_until(lambda: q.driver.notes("result") == {"kept": b"\x00\n42"})
    assert q.driver.find("kept") is None


@pytest.mark.needs("exact_counters")
def test_counters_follow_sends_and_settlements(q):
    q.driver.put([run(*"abcde"), single("f"), single("f")])
    claim = q.claim()
    q.ack(claim, "a", "b", busy=1.5)
    q.retry(claim, "c", busy=0.25)
    q.fail(claim, "d")
    q.give_back(claim, "e", started=False)
    q.ack(claim, "f", started=False)
    stats = q.stats()
    assert (stats.sent, stats.done, stats.runs, stats.busy) == (6, 3, 4, 1.75)
