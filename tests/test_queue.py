"""A queue of plain values, with no handlers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.apps import LONG, Job, counts, drain, put_bytes, record
from tests.support.waiting import wait_until
from workline import App, InvalidMessage, UsageError


@pytest.fixture
def q(app):
    queue = app.queue("default")
    yield queue
    queue.close()


def values(items):
    return [item.value for item in items]


def test_values_are_taken_in_order_and_are_then_gone(app, q):
    sent = [None, False, 0, "", "a\nb", 1.5, [1, [2]], {"a": {}}, *range(4500)]
    q.put(sent[0])
    assert len(set(q.put_many(sent[1:]))) == len(sent) - 1
    assert q.take() + q.take(3) + q.take(10_000) == sent
    assert (q.take(), counts(app)) == ([], {})


def test_priority_and_delay_apply_to_values(app, q):
    q.put_many(["later"], delay=LONG)
    q.put("low", priority=-1)
    q.put("plain")
    q.put_many(["high"], priority=1)
    assert q.take(10) == ["high", "plain", "low"]
    assert counts(app) == {"delayed": 1}


@pytest.mark.needs("lifo")
def test_lifo_gives_the_newest_first(app):
    q = app.queue("stack", order="lifo")
    q.put_many(range(250))
    q.put(250)
    assert values(q.peek(limit=3)) == q.take(3) == [250, 249, 248]
    assert values(q.claim(300)) == list(range(247, -1, -1))


@pytest.mark.parametrize(
    "value", [(1,), {1}, b"x", float("nan"), {1: 2}, Job(1), "x" * 2**20], ids=type
)
def test_a_value_that_json_would_change_is_refused(value):
    app = App("memory://")
    with pytest.raises(InvalidMessage):
        app.queue("default").put_many([1, value])
    assert not counts(app)


def test_take_never_destroys_a_typed_message(app, q):
    app.send_many(map(Job, range(30)))
    q.put("value")
    assert q.take(5) == ["value"]
    assert q.take(5, wait=0.05) == []
    seen = record(app)
    drain(app)
    assert seen == list(map(Job, range(30)))


def test_a_worker_never_destroys_a_value(app, q):
    record(app)
    q.put("value")
    drain(app)
    assert q.take(wait=30) == ["value"]


def test_take_keeps_what_it_cannot_read_or_trust(app):
    signed = App(app.driver, secret="key").queue("default")
    put_bytes(app, b"junk")
    app.queue("default").put("unsigned")
    signed.put("signed")
    assert (signed.take(5), counts(app)) == (["signed"], {"failed": 2})


@pytest.mark.parametrize("how", ["take", "claim"])
def test_waiting_ends_when_a_value_comes(q, how):
    assert getattr(q, how)(5, wait=0.02) == []
    threading.Timer(0.05, q.put, ["late"]).start()
    assert len(getattr(q, how)(5, wait=60)) == 1


def test_claimed_items_are_settled_one_by_one_or_together(app, q):
    ids = q.put_many("abcde"[n] for n in range(5))
    a, b, c, d, e = items = q.claim(10)
    assert [(item.id, item.attempt) for item in items] == [(id, 1) for id in ids]
    assert (q.claim(), counts(app)) == ([], {"claimed": 5})
    q.put("newer")
    assert q.ack([e, a, a]) == q.release(b) == q.release([c], delay=LONG) == []
    assert q.fail(d, ValueError("bad")) == q.ack([]) == []
    assert counts(app) == {"ready": 2, "delayed": 1, "failed": 1}
    assert [(item.value, item.attempt) for item in q.claim(5)] == [("b", 2), ("newer", 1)]
    assert [(each.value, each.error) for each in q.peek("failed")] == [("d", "ValueError: bad")]
    assert q.retry_failed() == 1
    assert [(item.id, item.attempt) for item in q.claim()] == [(d.id, 1)]


def test_an_unsettled_item_comes_back_and_its_old_claim_is_fenced(backend):
    app = backend.app(lease=0.2)
    q = app.queue("default")
    q.put_many(["done", "dropped"])
    done, dropped = q.claim(2)
    q.ack(done)
    [again] = q.claim(2, wait=30)
    assert (again.id, again.value, again.attempt) == (dropped.id, "dropped", 2)
    assert q.touch(dropped) == q.ack(dropped) == q.release(dropped) == [dropped]
    assert q.fail(dropped, "late") == [dropped]
    assert counts(app) == {"claimed": 1}
    app.close()


def test_touch_restarts_the_lease():
    app = App("memory://", lease=1000)
    q = app.queue("q")
    q.put(1)
    items = q.claim()
    for _ in range(3):
        app.driver.advance(600)
        assert App(app.driver).queue("q").claim() == []
        assert q.touch(items) == []
    app.driver.advance(1001)
    assert values(App(app.driver).queue("q").claim()) == [1]


def test_a_lease_that_a_test_has_advanced_past_is_recovered_at_once():
    app = App("memory://")
    q = app.queue("q")
    q.put(1)
    q.claim()
    app.driver.advance(16)
    assert [item.attempt for item in q.claim()] == [2]


def test_threads_get_each_value_once(q):
    def work(number):
        got = []
        while items := q.claim(7) if number % 2 else q.take(7):
            got += values(items) if number % 2 else items
            assert number % 2 == 0 or q.ack(items) == []
        return got

    q.put_many(range(600))
    with ThreadPoolExecutor(6) as pool:
        assert sorted(n for got in pool.map(work, range(6)) for n in got) == list(range(600))


def test_a_pause_holds_claims_but_not_puts(q):
    q.pause()
    q.put(1)
    assert (q.take(), q.stats().paused) == ([], True)
    q.resume()
    assert (q.take(), q.stats().paused) == ([1], False)
    q.pause(0.05)
    q.put(2)
    assert q.take(wait=30) == [2]


def test_the_oldest_age_is_that_of_the_oldest_ready_value(q):
    assert q.stats().oldest_age == 0
    q.put(1)
    wait_until(lambda: q.stats().oldest_age > 0.01)


@pytest.mark.needs("status")
def test_peek_changes_nothing(app, q):
    ids = q.put_many(range(3000))
    assert [each.id for each in q.peek("ready", 2500)] == ids[:2500]
    assert (values(q.peek()), q.peek(limit=0)) == (list(range(10)), [])
    q.claim(2)
    assert values(q.peek("claimed")) == [0, 1]
    assert counts(app) == {"ready": 2998, "claimed": 2}


def test_purge_deletes_one_state_of_one_queue(app, q):
    app.queue("other").put(0)
    q.put_many(range(700))
    q.put_many(range(30), delay=LONG)
    q.fail(q.claim(40), "bad")
    q.claim(1)
    assert [q.purge(state) for state in ("failed", "delayed", "ready", "ready")] == [40, 30, 659, 0]
    assert (counts(app), counts(app, "other")) == ({"claimed": 1}, {"ready": 1})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda q: q.take(0), "count="),
        (lambda q: q.claim(wait=-1), "wait="),
        (lambda q: q.put(1, delay="1s"), "delay="),
        (lambda q: q.put_many("text"), "Wrap it"),
        (lambda q: q.peek("dead"), "not a state"),
        (lambda q: q.purge("claimed"), "belong to their workers"),
        (lambda q: q.ack(["an id"]), "Only items from claim"),
        (lambda q: q.ack(7), "Only items from claim"),
        (lambda q: q.pause(-1), "duration="),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(UsageError, match=cause):
        call(App("memory://").queue("q"))


def test_an_item_is_settled_only_on_its_own_queue():
    app = App("memory://")
    app.queue("a").put(1)
    with pytest.raises(UsageError, match="on the queue b"):
        app.queue("b").ack(app.queue("a").claim())


def test_an_item_that_was_settled_is_lost_while_its_claim_goes_on(app):
    queue = app.queue("q")
    queue.put_many(["a", "b"])
    stale, kept = queue.claim(2)
    assert queue.release(stale) == []
    [fresh] = queue.claim(1, wait=10)
    assert (queue.touch([stale, kept]), queue.ack([stale, kept])) == ([stale], [stale])
    assert queue.ack(fresh) == []
