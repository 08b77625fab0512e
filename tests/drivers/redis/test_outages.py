"""Servers and networks that fail."""

import pytest

from tests.drivers.redis.work import ack, drain, send, want
from tests.support.proxy import Proxy
from tests.support.servers import HOST
from tests.support.waiting import wait_until
from workline import App
from workline.drivers.records import Entry, Mark
from workline.errors import Unavailable


@pytest.fixture
def lossy(start, connect, cleanup):
    """A proxy, and a driver behind it whose scripts the server knows."""
    proxy = cleanup.enter_context(Proxy(start()))
    driver = connect(proxy.url)
    send(driver)
    send(driver, id="warm")
    drain(driver)
    return proxy, driver


@pytest.mark.parametrize("fields", [{}, {"count": 2}, {"id": "a"}])
@pytest.mark.parametrize("loss", ["drop_request", "drop_reply"])
def test_a_resent_put_stores_once(lossy, loss, fields):
    proxy, driver = lossy
    lines = [b"parcel"] * fields.get("count", 1)
    getattr(proxy, loss)(b"parcel")
    getattr(proxy, loss)(b"parcel")
    send(driver, b"\n".join(lines), **fields)
    assert (proxy.dropped, drain(driver)) == (2, lines)


@pytest.mark.parametrize("mark", [None, Mark("tick", "daily", 1)])
def test_a_resent_put_still_names_the_holder(lossy, mark):
    proxy, driver = lossy
    send(driver, id="a", slot="s")
    proxy.drop_reply(b"parcel")
    assert driver.put([Entry("q", b"parcel", id="b", slot="s")], mark) == {"b": "a"}
    proxy.drop_reply(b"parcel")
    assert send(driver, b"parcel", id="c") == {}
    assert proxy.dropped == 2


def test_a_resent_exchange_acks_once_and_claims_once(lossy):
    proxy, driver = lossy
    send(driver, b"1\n2\n3", count=3)
    first = driver.exchange("q", [], want(1)).claim
    proxy.drop_reply()
    second = driver.exchange("q", [ack(first)], want(1)).claim
    stats = driver.stats()["q"]
    assert (proxy.dropped, second.pieces[0].data, stats.ready, stats.claimed) == (1, b"2", 1, 1)


def test_take_returns_its_values_though_its_ack_is_resent(lossy):
    proxy, driver = lossy
    queue = App(driver).queue("values")
    queue.put_many([1, 2])
    exchange = driver.exchange

    def losing_the_reply_to_acks(name, settlements, want=None):
        if settlements:
            proxy.drop_reply()
        return exchange(name, settlements, want)

    driver.exchange = losing_the_reply_to_acks
    assert (queue.take(2), proxy.dropped, queue.stats().done) == ([1, 2], 1, 2)


def test_forgotten_scripts_are_sent_again(start, connect):
    server = start()
    driver = connect(server.url)
    send(driver)
    server.admin.script_flush()
    send(driver)
    assert drain(driver) == [b"hello"] * 2


def test_a_crash_loses_nothing_and_needs_no_new_driver(start, connect):
    server = start(durable=True)
    driver = connect(server.url)
    send(driver, b"1")
    send(driver, b"2")
    server.kill()
    with pytest.raises(Unavailable, match="Can't connect"):
        send(driver)
    server.start()
    send(driver, b"3")
    assert drain(driver) == [b"1", b"2", b"3"]


@pytest.mark.parametrize("size", [1, 2**24], ids=["reading", "writing"])
def test_a_frozen_server_is_given_up_on(start, connect, impatient, monkeypatch, size):
    server = start()
    driver = connect(server.url)
    driver.note("k", "n", b"kept", 60)
    server.freeze()
    for _ in ("on an open connection", "on a new one"):
        with pytest.raises(Unavailable, match="did not answer"):
            send(driver, b"x" * size)
    server.thaw()
    monkeypatch.undo()
    assert driver.notes("k") == {"n": b"kept"}


def test_a_watch_comes_back_and_hints_at_all_its_queues(start, connect):
    server = start()
    driver = connect(server.url)
    watch = driver.watch(["q", "other"])
    wait_until(lambda: watch.collect() or watch.descriptors())
    server.kill()
    wait_until(lambda: not watch.collect() and not watch.descriptors())
    server.start()
    assert set(wait_until(watch.collect)) == {"q", "other"}
    send(driver)
    assert set(wait_until(watch.collect)) == {"q"}
    watch.close()


def test_a_put_waits_for_a_replica(start, connect, request):
    primary = start("repl-diskless-sync-delay 0")
    replica = start(f"replicaof {HOST} {primary.port}")
    wait_until(lambda: primary.admin.info().get("slave0", {}).get("state") == "online")
    with Proxy(primary) as proxy:
        driver = connect(proxy.url)
        send(driver, id="a")
        assert connect(replica.url).find("a")
        with pytest.raises(Unavailable, match="READONLY"):
            send(connect(replica.url))

        request.getfixturevalue("impatient")
        replica.freeze()
        proxy.drop_reply(b"parcel")
        for fields in ({"id": "b"}, {}):
            with pytest.raises(Unavailable, match=r"no replica confirmed|did not answer"):
                send(driver, b"parcel", **fields)
        assert proxy.dropped == 1
