"""Every driver: threads, forks, reconnection and servers that fail."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from tests.support.queues import DriverQueue, names, run, settlement, want
from tests.support.waiting import wait_until
from workline.drivers.records import Action, Mark
from workline.errors import Unavailable


def insist(call):
    """Repeat a call until the backend is available, and return what it gives."""

    def attempt():
        with suppress(Unavailable):
            return [call()]
        return None

    return wait_until(attempt, "the backend")[0]


def send_and_handle(q, sender):
    handled = []
    for n in range(15):
        q.put(f"{sender}-{n}a", f"{sender}-{n}b")
        q.put_one(f"{sender}-{n}c")
        if claim := q.claim(2):
            handled += names(claim)
            assert q.ack(claim)
    return handled


def sent_by(senders):
    return sorted(f"{s}-{n}{letter}" for s in senders for n in range(15) for letter in "abc")


def test_threads_get_each_message_once(q):
    with ThreadPoolExecutor(8) as pool:
        handled = [n for some in pool.map(send_and_handle, [q] * 8, range(8)) for n in some]
    assert sorted(handled + q.drain()) == sent_by(range(8))


@pytest.mark.needs("rate", "schedule")
def test_racing_threads_pass_no_mark_or_limit(q):
    q.limit(rate=5, period=1000)

    def race(_):
        q.driver.put([run(*"abcdefgh")], Mark("tick", "t", 1))
        return names(q.claim(2))

    with ThreadPoolExecutor(8) as pool:
        assert sorted(n for some in pool.map(race, range(8)) for n in some) == list("abcde")
    assert q.stats().sent == 8


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_both_sides_of_a_fork_share_one_driver(shared_backend, q, other, cleanup):
    def child(sender):
        other.put(*send_and_handle(q, sender), f"end of {sender}")
        q.driver.close()

    q.put("before")
    held = q.claim()
    children = [multiprocessing.get_context("fork").Process(target=child, args=[n]) for n in (1, 2)]
    for process in children:
        process.start()
        cleanup.callback(process.kill)
    handled = send_and_handle(q, 0)
    for process in children:
        process.join(60)
        assert process.exitcode == 0
    assert q.ack(held)
    assert sorted(handled + q.drain() + other.drain()) == [
        *sent_by(range(3)),
        "end of 1",
        "end of 2",
    ]


def test_a_closed_driver_opens_again(q):
    q.driver.close()
    q.put("a")
    q.driver.close()
    q.driver.close()
    assert q.drain() == ["a"]


@pytest.mark.needs("stored_claims")
def test_another_driver_can_settle_a_claim(shared_backend, q):
    q.put("a")
    token = q.claim().token
    with closing(shared_backend.driver()) as second:
        assert DriverQueue(second).give_back(*second.abandoned([token]))
    assert q.drain() == ["a"]


def test_a_driver_describes_itself_without_opening_anything(driver, tmp_path):
    assert driver.name
    assert driver.location in repr(driver)
    assert list(tmp_path.iterdir()) == []
    assert all(warning.endswith(".") for warning in driver.warnings())


def test_a_dead_server_is_unavailable_and_a_durable_one_forgets_nothing(private_backend, q):
    q.put("a", "b", "c")
    q.ack(q.claim(1))
    private_backend.server.kill()
    with pytest.raises(Unavailable):
        q.put("lost")
    private_backend.driver().close()
    private_backend.server.start()
    insist(q.stats)
    assert q.drain() == ["b", "c"]


@pytest.mark.needs("atomic_calls")
@pytest.mark.parametrize("fault", ["drop_request", "drop_reply"])
def test_an_exchange_that_the_network_lost_takes_effect_once(backend, proxy, fault):
    with closing(replace(backend, url=proxy.url).driver()) as driver:
        q = DriverQueue(driver)
        q.put("a", "b", "c")
        done, request = settlement(q.claim(1), Action.ACK, follow_ups=[run("d")]), want(1)
        getattr(proxy, fault)()
        reply = insist(lambda: q.exchange(done, want=request))
        assert (proxy.dropped, names(reply.claim)) == (1, ["b"])
        assert q.drain() == ["c", "d"]
