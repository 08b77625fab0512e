"""Many processes at once on PostgreSQL, directly and through a pooler."""

import multiprocessing
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace

import psycopg
import pytest

from tests.support.queues import LONG, DriverQueue, names, run, single
from tests.support.servers import PgBouncer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")

PROCESSES = 6
FORK = multiprocessing.get_context("fork")
_race = {}


@pytest.fixture(params=["direct", "pooled"])
def route(request, backend, cleanup):
    if request.param == "direct":
        return backend
    pooler = cleanup.enter_context(PgBouncer(backend.server, "default_pool_size = 3"))
    return replace(backend, url=pooler.url)


def _enter(number):
    with closing(_race["backend"].driver()) as driver:
        _race["start"].wait(60)
        return _race["work"](DriverQueue(driver), number)


def race(backend, work):
    """Run `work(q, number)` in processes that start together, and join the lists they return."""
    _race.update(backend=backend, work=work, start=FORK.Barrier(PROCESSES))
    with ProcessPoolExecutor(PROCESSES, FORK) as pool:
        return [item for some in pool.map(_enter, range(PROCESSES)) for item in some or ()]


def test_all_create_the_tables_and_each_message_runs_once(route, q):
    def work(q, number):
        handled = []
        for n in range(20):
            q.put(*(f"{number}-{n}-{m}" for m in range(5)))
            if claim := q.claim(3):
                handled += names(claim)
                assert q.ack(claim)
        return handled

    handled = race(route, work) + q.drain()
    assert len(handled) == len(set(handled)) == q.stats().done == PROCESSES * 100
    assert q.counts() == {}


def test_a_key_has_one_head_and_keeps_each_senders_order(route, q):
    clock = FORK.Value("q")

    def tick():
        with clock.get_lock():
            clock.value += 1
            return clock.value

    def handle(q):
        claim = q.claim(2)
        spans = [(name, tick(), tick()) for name in names(claim)]
        assert not claim or q.ack(claim)
        return spans

    def work(q, number):
        spans = []
        with psycopg.connect(route.url, prepare_threshold=None) as connection:
            for n in range(20):
                keys = random.Random(number * 100 + n).sample("abcdefgh", 2)
                entries = [single(f"{key} {number} {n}", key=key) for key in keys]
                if n % 3:
                    q.driver.put(entries)
                else:
                    q.driver.put_within(connection, entries)
                    connection.commit()
                spans += handle(q) + handle(q)
        return spans

    q.stats()
    spans = race(route, work)
    while more := handle(q):
        spans += more
    assert (len(spans), q.counts()) == (PROCESSES * 40, {})
    ends, latest = {}, {}
    for name, start, end in sorted(spans, key=lambda span: span[1]):
        key, sender, n = name.split()
        assert start > ends.get(key, 0)
        assert int(n) > latest.get((key, sender), -1)
        ends[key], latest[key, sender] = end, int(n)


def test_no_key_is_left_without_a_head_when_acks_race_with_sends_and_deletes(backend, q):
    def work(q, number):
        for n in range(25):
            name = f"{number}-{n}"
            q.put_one(name, key=f"k{n}")
            if number % 2 and (row := q.driver.find(name)):
                q.driver.change([row], "delete")
            elif claim := q.claim():
                q.ack(claim)

    race(backend, work)
    q.drain()
    assert q.counts() == {}
    assert q.listed("blocked") == []


def test_a_gate_opens_once_when_its_last_members_end_together(route, q, other):
    for group in range(15):
        members = [single(f"{group}-{n}", group=f"g{group}") for n in range(PROCESSES)]
        q.driver.put([*members, single(f"g{group}", "other", gate=True)])
    race(route, lambda q, _: q.drain(1))
    q.drain()
    assert sorted(other.drain()) == sorted(f"g{group}" for group in range(15))


def test_a_slot_takes_one_message(backend, q, other):
    def work(q, number):
        ids = []
        for n in range(20):
            name = f"{number}-{n}"
            ids.append((n, q.put_one(name, slot=f"unique {n}").get(name, name)))
            q.driver.put([single(f"latest {name}", "other", key=f"k{n}", slot=f"latest {n}")])
        return ids

    assert sorted(name for _, name in set(race(backend, work))) == sorted(q.drain())
    assert (q.stats().done, other.counts()) == (20, {"ready": 20})


@pytest.mark.parametrize("limits", [{"max_running": 7}, {"rate": 7, "period": LONG}], ids=str)
def test_claims_together_stay_within_a_limit(backend, q, limits):
    q.limit(**limits)
    q.driver.put([run(str(n)) for n in range(50)])
    claimed = race(backend, lambda q, _: names(q.claim(2)) + names(q.claim(2)))
    assert sorted(claimed) == list("0123456")


def test_large_sends_to_queues_in_opposite_orders_never_deadlock(backend, q, other):
    def work(q, number):
        for n in range(5):
            queues = ["q", "other"][:: 1 if number % 2 else -1]
            places = [(queue, key) for queue in queues for key in range(3 if n % 2 else 30)]
            q.driver.put([single(f"{number}-{n}-{at}-{k}", at, key=str(k)) for at, k in places])

    race(backend, work)
    assert q.counts() == other.counts() == {"ready": 30, "blocked": PROCESSES * 96 - 30}
    assert "deadlock detected" not in backend.server.process.output


def test_a_message_is_deleted_or_claimed_but_not_both(backend, q):
    q.driver.put([run(*(f"{n}-{m}" for m in range(10))) for n in range(12)])
    rows = [
        (line.decode(), row, at)
        for row in q.rows("ready")
        for at, line in enumerate(row.entry.data.split(b"\n"))
    ]

    def work(q, number):
        if number % 2:
            return q.drain(1)
        gone = []
        for name, row, at in rows[number::PROCESSES]:
            one = type(row)(run(name), row.seq + at, "ready", row.since)
            gone += [name] * q.driver.change([one], "delete")
        return gone

    assert Counter(race(backend, work) + q.drain()) == Counter(name for name, _, _ in rows)
    assert q.counts() == {}


def test_a_pooler_gives_no_hints_and_keeps_none_of_our_settings(backend, cleanup, open_on, connect):
    pooler = cleanup.enter_context(PgBouncer(backend.server, "default_pool_size = 1"))
    q = DriverQueue(open_on(pooler.url))
    session = connect(pooler.url, autocommit=True)
    changed = "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'"
    settings = session.execute(changed).fetchall()
    watch = cleanup.enter_context(closing(q.driver.watch(["q"])))
    q.put("a")
    q.put_one("b", key="k")
    assert wait_until(q.drain) == ["a", "b"]
    assert not watch.descriptors()
    assert session.execute(changed).fetchall() == settings
    assert session.execute("SELECT FROM pg_prepared_statements").rowcount == 0
    assert session.execute("SELECT pg_listening_channels()").fetchall() == []
