"""Every driver: what goes in comes out, in the promised order."""

import time
from contextlib import closing
from dataclasses import replace
from math import inf

import pytest

from tests.support.backends import fresh_namespace
from tests.support.queues import LONG, DriverQueue, names, run, seqs, settlement, single, want
from tests.support.waiting import wait_until
from workline.drivers.records import Action, Entry, Reply, Settlement, Verdict


def test_an_empty_queue_gives_nothing(q):
    assert q.driver.put([]) == {}
    assert q.ask() == Reply(lost=[], claim=None, retry_in=inf)


def test_runs_and_singles_come_in_the_order_sent(q):
    assert q.driver.put([run("a", "b"), single("c"), run("d")]) == {}
    q.put("e", "f")
    request = want()
    claim = q.exchange(want=request).claim
    assert (claim.token, claim.queue) == (request.token, "q")
    assert (claim.lifo, claim.limited) == (False, False)
    assert names(claim) == list("abcdef")
    assert list(seqs(claim).values()) == sorted(set(seqs(claim).values()))


def test_data_and_history_are_opaque(q):
    odd = bytes(range(256)).replace(b"\n", b"")
    q.driver.put(
        [Entry("q", odd + b"\n" + odd[::-1], 2), Entry("q", odd, id="é'\"%", history=odd + b"\n")]
    )
    pieces = [q.claim(1).pieces[0] for _ in range(3)]
    assert [(piece.data, piece.history) for piece in pieces] == [
        (odd, b""),
        (odd[::-1], b""),
        (odd, odd + b"\n"),
    ]


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_claims_of_any_size_split_runs(q, count):
    q.driver.put([run(*"abcde"), run(*"fghij")])
    assert names(q.claim(count)) == list("abcdefghij"[:count])
    assert q.counts() == {"claimed": count, "ready": 10 - count}
    assert q.drain(count) == list("abcdefghij"[count:])


def test_batches_may_have_many_thousands_of_rows(q):
    sent = [f"m{n}" for n in range(18_000)]
    q.driver.put([run(*sent[:9000]), *map(single, sent[9000:])])
    assert q.drain(20_000) == sent


def test_a_claim_stops_growing_at_its_size_but_is_never_empty(q):
    q.driver.put([Entry("q", letter.encode() * 1000, id=letter) for letter in "abcde"])
    assert len(q.claim(size=1).pieces) == 1
    reply = q.ask(size=1500)
    assert (len(reply.claim.pieces), reply.retry_in) == (2, 0)


def test_retry_in_is_zero_only_while_more_is_ready(q):
    q.put("a", "b", "c")
    assert q.ask(2).retry_in == 0
    assert q.ask(2).retry_in == inf


def test_a_seq_is_never_used_again(q):
    q.put("a", "b")
    first = q.claim()
    q.ack(first)
    q.put("c")
    assert seqs(q.claim())["c"] > seqs(first)["b"]


def test_higher_priority_comes_first(q, backend):
    end = 2**31 if backend.kind.supports("all_priorities") else 2**15
    for priority in (0, -1, end - 1, 10, -end, 9):
        q.put(f"{priority}a", priority=priority)
        q.put_one(f"{priority}b", priority=priority)
    order = (end - 1, 10, 9, 0, -1, -end)
    assert q.drain(5) == [f"{priority}{letter}" for priority in order for letter in "ab"]


def test_what_is_given_back_keeps_its_place(q):
    q.put(*"abcdefg")
    first, second = q.claim(3), q.claim(2)
    q.give_back(first, "a", "c")
    q.give_back(second)
    assert q.drain() == list("acdefg")


@pytest.mark.needs("exact_place")
def test_a_retry_keeps_its_place_and_priority_and_gets_its_history(q):
    q.put("low")
    q.put(*"abcd", priority=1)
    claim = q.claim(3)
    q.retry(claim, "b", history=b"once")
    q.give_back(claim, "a", "c")
    again = q.claim()
    assert names(again) == [*"abcd", "low"]
    assert [(p.data, p.history) for p in again.pieces if p.history] == [(b"b", b"once")]
    q.give_back(again)
    assert q.driver.find("b").entry.history == b"once"


def test_a_verdict_may_span_rows_and_gaps(q):
    q.driver.put([run("a", "b"), single("c"), run("d", "e", "f")])
    claim = q.claim()
    q.ack(claim, "d")
    first, last = seqs(claim)["b"], seqs(claim)["e"]
    q.exchange(Settlement(claim.token, [Verdict(Action.RETURN, first, last - first + 1)]))
    assert q.counts() == {"ready": 3, "claimed": 2}
    assert q.drain() == list("bce")


def test_an_exchange_settles_before_it_claims(q):
    q.put("a", "b", "c")
    first, second = q.claim(1), q.claim(1)
    reply = q.exchange(
        settlement(first, Action.ACK), settlement(second, Action.RETURN), want=want()
    )
    assert (reply.lost, names(reply.claim)) == ([], ["b", "c"])


@pytest.mark.needs("lifo")
def test_lifo_takes_the_newest_of_the_highest_priority(q):
    q.limit(lifo=True)
    q.put("urgent", priority=1)
    q.driver.put([run(*"abc"), single("d"), run(*"efg")])
    claim = q.claim(3)
    assert (claim.lifo, names(claim)) == (True, ["urgent", "g", "f"])
    q.put("h")
    q.give_back(claim, "f")
    assert q.drain(2) == list("hfedcba")


def test_a_delayed_message_waits_and_retry_in_says_how_long(q):
    q.put_one("later", delay=2 * LONG)
    q.put_one("sooner", delay=LONG)
    q.put("now")
    reply = q.ask()
    assert names(reply.claim) == ["now"]
    assert reply.retry_in == pytest.approx(LONG, abs=100)
    assert q.counts() == {"delayed": 2, "claimed": 1}


def test_a_delay_never_ends_early(q):
    start = time.time()
    q.put_one("a", delay=0.2)
    claim = wait_until(q.claim)
    assert time.time() - start >= 0.199
    q.retry(claim, delay=0.2)
    assert names(wait_until(q.claim)) == ["a"]
    assert time.time() - start >= 0.398


def test_due_messages_count_as_ready_and_take_their_old_place(q):
    q.put("retried")
    q.put_one("delayed", delay=0.05)
    q.put("newer")
    q.retry(q.claim(1), delay=0.1)
    wait_until(lambda: q.counts() == {"ready": 3})
    assert q.drain() == ["retried", "delayed", "newer"]


@pytest.mark.needs("status")
def test_an_indexed_id_is_stored_once_in_the_whole_namespace(q, other):
    q.driver.put([single("a"), single("a")])
    claim = q.claim()
    assert q.put_one("a") == other.put_one("a") == {}
    assert (q.counts(), other.counts()) == ({"claimed": 1}, {})
    q.ack(claim)
    other.put_one("a")
    assert other.drain() == ["a"]


def test_queues_and_namespaces_are_apart(q, other, backend):
    q.driver.put([single("a"), run("b", queue="other"), run("c")])
    q.driver.note("kind", "name", b"value", inf)
    with closing(replace(backend, namespace=fresh_namespace()).driver()) as stranger:
        assert (stranger.stats(), stranger.notes("kind"), stranger.find("a")) == ({}, {}, None)
        DriverQueue(stranger).put_one("a")
        assert DriverQueue(stranger).drain() == ["a"]
    assert (q.drain(), other.drain()) == (["a", "c"], ["b"])
