"""Shards that are down, silent, or lose a reply."""

import asyncio
import multiprocessing
import os
import signal
from contextlib import closing, suppress
from math import inf

import pytest

from tests.drivers.shards.places import key_on, places, put_everywhere
from tests.support.backends import Backend, Kind, fresh_namespace
from tests.support.proxy import Proxy
from tests.support.queues import LONG, DriverQueue, names, run, settlement, single, want
from tests.support.servers.redis_sets import RedisShards
from tests.support.waiting import wait_until
from workline import Message
from workline.claims.opened import Opened
from workline.drivers.base import PartlyExchanged, ShardDown
from workline.drivers.records import Action, Limits, Settlement
from workline.errors import NotConfirmed, Unavailable


@pytest.fixture
def servers(cleanup):
    return cleanup.enter_context(RedisShards(durable=True)).servers


@pytest.fixture
def backend(servers):
    url = " ".join(server.url for server in servers)
    return Backend(Kind("shards", url), url, fresh_namespace())


def down(driver):
    return [place for place, error in enumerate(driver.shards().values()) if error]


def revive(server, *drivers):
    server.start()
    wait_until(lambda: not any(map(down, drivers)), "the shard to be up")


class Plain(Message):
    n: int


class Keyed(Message, ordered_by="key"):
    key: int


@pytest.mark.parametrize("place", [0, 2], ids=["home", "another"])
def test_only_what_needs_a_down_shard_fails(servers, q, second, place):
    assert down(q.driver) == []
    servers[place].kill()
    sent = [f"m{n}" for n in range(12)]
    for queue in (q, DriverQueue(second)):
        for name in sent:
            queue.put(name)
        queue.put_one("indexed")
        with pytest.raises(ShardDown, match=str(servers[place].port)):
            queue.put_one("keyed", key=key_on(place))
        queue.driver.note("worker", "w", b"here", LONG)
        assert queue.driver.notes("worker") == {"w": b"here"}
        assert (down(queue.driver), queue.counts()) == ([place], {"ready": 13})
        assert sorted(queue.drain()) == sorted([*sent, "indexed"])
    with pytest.raises(ShardDown):
        q.driver.find("unknown")
    revive(servers[place], q.driver)
    q.put_one("keyed", key=key_on(place))
    assert places(q.claim()) == {"keyed": place}


def test_with_all_down_it_is_an_ordinary_outage(servers, q):
    q.put("a")
    for server in servers:
        server.kill()
    for call in (q.claim, q.stats, q.driver.abandoned, q.driver.warnings):
        with pytest.raises(Unavailable) as caught:
            call()
        assert not isinstance(caught.value, PartlyExchanged)
    assert down(q.driver) == [0, 1, 2]


def test_in_a_shared_write_only_the_sends_for_a_down_shard_fail(servers, app):
    app.send(Plain(0))
    servers[1].kill()

    async def send_all():
        sends = [app.asend(kind(n)) for n in range(30) for kind in (Plain, Keyed)]
        return await asyncio.gather(*sends, return_exceptions=True)

    outcomes = asyncio.run(send_all())
    failed = [each for each in outcomes[1::2] if isinstance(each, NotConfirmed)]
    assert all(isinstance(each, str) for each in outcomes[::2])
    assert 0 < len(failed) < 30
    revive(servers[1], app.driver)
    assert app.queue("default").stats().sent == 61 - len(failed)


def test_a_silent_shard_is_waited_for_once(servers, q, monkeypatch):
    monkeypatch.setattr("workline.drivers.redis.server.PATIENCE", 1.0)
    q.put("first")
    q.drain()
    servers[1].freeze()
    for n in range(3):
        q.put(f"early{n}")
    # From here on, a call that waited for it would never end.
    monkeypatch.setattr("workline.drivers.redis.server.PATIENCE", 600.0)
    for n in range(30):
        q.put(f"m{n}")
    assert (q.driver.abandoned(), q.driver.renew(["token"], LONG), len(q.drain())) == ([], [], 33)
    servers[1].thaw()
    wait_until(lambda: not down(q.driver))


def test_an_idle_sender_does_not_go_by_an_old_outage(servers, q, monkeypatch):
    monkeypatch.setattr("workline.drivers.shards.driver._HEALTH_WAIT", 0.5)
    monkeypatch.setattr("workline.drivers.shards.health._STALE", 0)
    monkeypatch.setattr("workline.drivers.shards.health._PROBE_WAIT", 30)
    q.put("first")
    servers[1].freeze()
    assert 1 in down(q.driver)
    servers[1].thaw()
    assert q.put_one("keyed", key=key_on(1)) == {}


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_fork_does_not_wait_for_its_parents_probe(servers, q, monkeypatch):
    monkeypatch.setattr("workline.drivers.shards.driver._HEALTH_WAIT", 0.5)
    q.put("first")
    servers[1].freeze()
    assert 1 in down(q.driver)
    with pytest.raises(Unavailable):
        q.put_one("refused", key=key_on(1))  # It starts a probe, which gets no answer.
    monkeypatch.setattr("workline.drivers.shards.health._PROBE_WAIT", 30)

    def in_child():
        os.kill(servers[1].process.pid, signal.SIGCONT)  # Only its parent can `thaw` it.
        q.put_one("keyed", key=key_on(1))

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 0
    wait_until(lambda: q.counts() == {"ready": 2})


def test_settlements_that_miss_a_shard_are_named_and_can_be_sent_again(servers, q):
    put_everywhere(q)
    claim = q.claim(lease=0.01)
    q.put_one("next", key=key_on(0, 1))
    servers[1].kill()
    with pytest.raises(PartlyExchanged) as caught:
        q.exchange(settlement(claim, Action.ACK), want=want())
    assert (caught.value.unreached, caught.value.reply.lost) == ([claim.token], [])
    assert names(caught.value.reply.claim) == ["next"]
    assert q.driver.renew([claim.token], LONG) == []
    revive(servers[1], q.driver)
    assert q.ack(claim)
    assert q.counts() == {"claimed": 1}


def test_claims_get_a_lease_to_be_renewed_in_after_their_shard_returns(servers, q, monkeypatch):
    monkeypatch.setattr("workline.drivers.shards.health._BLIP", 0)
    q.put_one("a", key=key_on(1))
    claim = q.claim(lease=0.01)
    servers[1].kill()
    assert q.claim(lease=LONG) is None
    revive(servers[1], q.driver)
    assert q.driver.abandoned() == []
    q.claim(lease=0.05)
    assert wait_until(q.driver.abandoned) == [claim]


def test_a_wide_ack_spares_what_a_lost_reply_had_claimed(servers, backend, cleanup):
    proxy = cleanup.enter_context(Proxy(servers[1]))
    url = backend.url.replace(servers[1].url, proxy.url)
    driver = cleanup.enter_context(closing(Backend(backend.kind, url, "shop").driver()))
    q, request = DriverQueue(driver), want()
    assert q.claim() is None
    put_everywhere(q)
    for _ in range(5):
        proxy.drop_reply(request.token.encode())
    claim = q.exchange(want=request).claim
    assert sorted(names(claim)) == ["m00", "m20"]
    wait_until(lambda: not down(driver))
    q.exchange(Settlement(claim.token, [Opened(claim, None).ack_the_rest()]))
    assert q.listed("claimed") == ["m10"]


def test_a_follow_up_outlasts_its_process_and_its_shards_outage(servers, q, second):
    q.put_one("parent", key=key_on(0))
    claim = q.claim()
    servers[1].kill()
    assert q.ack(claim, follow_ups=[single("child", key=key_on(1)), run("free")])
    assert q.drain() == ["free"]
    q.driver.close()
    servers[1].start()
    second.abandoned()
    assert DriverQueue(second).drain() == ["child"]


def test_a_delivery_that_was_not_acked_is_not_repeated(servers, backend, cleanup):
    proxy = cleanup.enter_context(Proxy(servers[1]))
    url = backend.url.replace(servers[1].url, proxy.url)
    first, second = (
        DriverQueue(cleanup.enter_context(closing(Backend(backend.kind, url, "shop").driver())))
        for _ in range(2)
    )
    first.put_one("parent", key=key_on(0))
    first.driver.put([single("warm", "other", key=key_on(1))])
    for _ in range(5):
        proxy.drop_reply(b"child")
    first.exchange(
        settlement(first.claim(), Action.ACK, follow_ups=[single("child", key=key_on(1))])
    )
    assert (proxy.dropped, second.drain()) == (5, ["child"])
    second.driver.abandoned()
    assert second.drain() == []


def test_a_worker_declares_what_a_shard_missed_when_it_returns(servers, q):
    q.put("a")
    servers[0].kill()
    q.limit(rate=5, period=LONG)
    with pytest.raises(ShardDown):
        q.driver.pause("other", inf)
    with suppress(PartlyExchanged):
        assert q.claim() is None  # The permits are on the shard that is down.
    revive(servers[0], q.driver)
    assert q.stats().declared == Limits(5, LONG)


def test_a_worker_goes_on_without_its_home_shard(servers, app):
    seen = set()
    app.handler(_collector(seen))
    app.schedule(Plain(-1), every=0.05)
    app.send(Plain(0))
    app.consumer().run(max_messages=1)
    servers[0].kill()
    app.send_many(map(Plain, range(1, 500)))
    app.consumer().run(until_empty=True, max_seconds=30)
    assert seen >= set(range(1, 500))


def _collector(seen):
    def collect(msg: Plain):
        seen.add(msg.n)

    return collect
