"""`ordered_by`, `latest_by` and `unique_by`."""

import dataclasses
import enum
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from tests.support.apps import LONG, counts, drain, numbers, raising, record, running
from tests.support.waiting import wait_until
from workline import App, Message, Reject
from workline.keys import key_text

pytestmark = pytest.mark.needs("ordered_by", "latest_by", "unique_by")


class Ordered(Message, ordered_by="key"):
    key: str
    n: int


class Latest(Message, latest_by="key"):
    key: str
    n: int


class Unique(Message, unique_by="key"):
    key: str
    n: int


@pytest.mark.parametrize("kind", [Ordered, Latest])
def test_a_slow_first_write_is_not_overtaken(app, kind):
    database, go_on = {}, threading.Event()

    def write(msg, ctx):
        if msg.n == 20:
            assert go_on.wait(60)
        database[msg.key] = msg.n

    seen = record(app, kind, write)
    app.send(kind("B", 20))
    with running(app.consumer(), app.consumer()):
        wait_until(lambda: seen)
        app.send_many([kind("B", 25), kind("C", 1)])
        wait_until(lambda: database)
        meanwhile = dict(database)
        go_on.set()
        wait_until(lambda: not counts(app))
    assert (meanwhile, database) == ({"C": 1}, {"B": 25, "C": 1})


def test_each_key_keeps_its_order_through_retries_on_many_consumers(app):
    flaky = raising(OSError(), lambda msg, ctx: msg.n % 11 == 0 and ctx.attempt == 1)
    seen = record(app, Ordered, flaky, backoff=0)
    sent = [Ordered(str(n % 7), n) for n in range(140)]
    app.send_many(sent)
    with running(app.consumer(concurrency=3), app.consumer(concurrency=3)):
        wait_until(lambda: not counts(app))
    expected = [msg for msg in sent for _ in range(2 if msg.n % 11 == 0 else 1)]
    assert sorted(seen, key=lambda msg: msg.key) == sorted(expected, key=lambda msg: msg.key)


def test_types_in_one_queue_share_their_keys(app):
    app.send_many([Ordered("k", 1), Latest("k", 2)])
    app.send(Ordered("k", 3), queue="other")
    assert (counts(app), counts(app, "other")) == ({"ready": 1, "blocked": 1}, {"ready": 1})


@pytest.mark.parametrize(("cure", "after"), [("retry", [0, 1, 2]), ("delete", [1, 2])])
def test_a_failed_head_holds_its_key_until_it_is_retried_or_deleted(app, cure, after):
    seen = record(app, Ordered, raising(Reject("bad"), lambda *_: len(seen) == 1))
    app.send_many(Ordered("k", n) for n in range(3))
    drain(app)
    assert counts(app) == {"failed": 1, "blocked": 2}
    queue = app.queue("default")
    assert (queue.retry_failed() if cure == "retry" else queue.purge("failed")) == 1
    drain(app)
    assert numbers(seen[1:]) == after


def test_priority_and_delay_choose_among_heads_only(app):
    seen = record(app, Ordered)
    app.send(Ordered("a", 1))
    app.send(Ordered("a", 2), priority=9)
    app.send(Ordered("late", 3), delay=LONG)
    app.send(Ordered("late", 4))
    drain(app)
    assert (numbers(seen), counts(app)) == ([1, 2], {"delayed": 1, "blocked": 1})


def test_lifo_chooses_among_heads_only(app):
    app.queue("default", order="lifo")
    seen = record(app, Ordered)
    app.send_many(Ordered("k", n) for n in range(4))
    drain(app)
    assert numbers(seen) == [0, 1, 2, 3]


def test_purging_ready_heads_keeps_what_waited_behind_them(app):
    app.send_many(Ordered(str(n % 30), n) for n in range(90))
    assert app.queue("default").purge("ready") == 30
    assert counts(app) == {"ready": 30, "blocked": 30}
    assert app.queue("default").purge("blocked") == 30


@pytest.mark.parametrize("state", ["ready", "delayed", "failed"])
def test_a_newer_message_supersedes_one_that_waits_backs_off_or_failed(app, state):
    error = Reject() if state == "failed" else OSError()
    seen = record(app, Latest, raising(error, lambda msg, ctx: msg.n == 1), backoff=LONG)
    old = app.send(Latest("k", 1))
    if state != "ready":
        drain(app)
    assert app.status(old).state == state
    seen.clear()
    app.send(Latest("k", 2))
    app.queue("default").retry_failed()
    drain(app)
    assert (numbers(seen), counts(app)) == ([2], {})


def test_latest_by_with_a_delay_debounces():
    app = App("memory://")
    seen = record(app, Latest)
    for n in range(4):
        app.send(Latest("k", n), delay=100)
        app.driver.advance(60)
        drain(app)
    assert not seen
    app.driver.advance(60)
    drain(app)
    assert numbers(seen) == [3]


def test_a_unique_key_is_taken_while_it_waits_or_runs(app):
    during = []
    seen = record(app, Unique, lambda msg, ctx: during.append(app.send(Unique("k", 9))))
    with ThreadPoolExecutor(8) as pool:
        [id] = set(pool.map(app.send, [Unique("k", 1)] * 16))
    assert app.send_many([Unique("k", 2)] * 2) == [id, id]
    drain(app)
    assert (numbers(seen), during) == ([1], [id])
    assert app.send(Unique("k", 3)) != id


def test_a_failed_or_cancelled_message_frees_its_unique_key(app):
    record(app, Unique, raising(Reject()))
    failed = app.send(Unique("k", 1))
    drain(app)
    cancelled = app.send(Unique("k", 2))
    assert app.cancel(cancelled)
    assert len({failed, cancelled, app.send(Unique("k", 3))}) == 3


def test_unique_for_holds_the_key_after_success():
    class Daily(Unique, unique_for=1000):
        pass

    app = App("memory://")
    record(app, Daily)
    id = app.send(Daily("k", 1))
    drain(app)
    app.driver.advance(900)
    assert app.send(Daily("k", 2)) == id != app.send(Unique("k", 2))
    app.driver.advance(101)
    assert app.send(Daily("k", 3)) != id


def test_a_handler_can_send_its_own_unique_successor(app):
    seen = record(app, Unique, lambda msg, ctx: msg.n < 3 and ctx.send(Unique("k", msg.n + 1)))
    app.send(Unique("k", 1))
    drain(app)
    assert numbers(seen) == [1, 2, 3]


def test_a_key_may_be_several_fields_of_any_text(app):
    class Charge(Message, unique_by=("who", "amount")):
        who: str
        amount: Decimal

    names = ["", "a b", "A B", "a\0\n{}", "é" * 5000, "é" * 5001]
    first = app.send_many(Charge(who, Decimal("1.0")) for who in names)
    assert app.send_many(Charge(who, Decimal("1.00")) for who in names) == first
    assert len({*first, app.send(Charge("", Decimal(2)))}) == len(names) + 1


class Level(enum.IntEnum):
    ONE = 1


@dataclasses.dataclass
class Price:
    amount: Decimal


NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
#: The values in a row are equal, and those in different rows are not.
KEYS = [
    [1, 1.0, True, Decimal("1.00"), Level.ONE],
    [0, -0.0, Decimal("-0.000")],
    [100, Decimal("1E+2")],
    [10**250, Decimal("1E+250")],
    [Decimal("1." + "0" * 40 + "1")],
    ["1"],
    [None],
    ["null"],
    [NOON, NOON.astimezone(ZoneInfo("Asia/Tokyo"))],
    [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}],
    [{"a": 2, "b": 1}],
    [frozenset([0, 8]), frozenset([8, 0])],
    [Price(Decimal("2.5")), Price(Decimal("2.50"))],
    [("a,b", "c")],
    [("a", "b,c")],
]


def test_equal_values_are_one_key_and_others_are_not():
    texts = [{key_text([value]) for value in row} for row in KEYS]
    assert [len(row) for row in texts] == [1] * len(KEYS)
    assert len(set.union(*texts)) == len(KEYS)
