"""What is kept in the server, and which servers are fit to keep it."""

from math import inf

import pytest

from tests.drivers.redis.work import ack, drain, send, want
from tests.support.waiting import wait_until
from workline.drivers.records import Action, Entry, Limits, Settlement, Verdict
from workline.errors import BackendError, Unavailable


def test_a_server_that_may_evict_is_refused(start, connect):
    server = start("maxmemory 100mb", "maxmemory-policy allkeys-lru")
    with pytest.raises(BackendError, match=r"allkeys-lru.*noeviction") as caught:
        send(connect(server.url))
    assert not isinstance(caught.value, Unavailable)
    assert server.admin.dbsize() == 0


def test_eviction_is_noticed_when_it_is_switched_on(start, connect):
    server = start("maxmemory-policy allkeys-lru")
    driver = connect(server.url)
    send(driver)
    server.admin.config_set("maxmemory", "100mb")
    with pytest.raises(BackendError, match="allkeys-lru"):
        wait_until(lambda: send(driver))


def test_no_key_can_be_evicted_as_volatile(start, connect):
    server = start("maxmemory 100mb", "maxmemory-policy volatile-lru")
    driver = connect(server.url)
    driver.configure("q", "declared", Limits(rate=5, period=60))
    send(driver, id="a", slot="s", hold=60)
    driver.exchange("q", [ack(driver.exchange("q", [], want()).claim)])
    send(driver, id="b", key="k", delay=60, group="g")
    send(driver)
    assert server.admin.info("keyspace")["db0"]["expires"] == 0
    assert all(key.startswith(b"shop:") for key in server.admin.scan_iter())


def test_a_full_server_refuses_puts_and_can_be_drained(start, connect):
    server = start()
    driver = connect(server.url)
    send(driver)
    send(driver, id="a", delay=60)
    server.admin.config_set("maxmemory", 1)
    for fields in ({}, {"id": "b"}):
        with pytest.raises(Unavailable, match="is full"):
            send(driver, **fields)
    driver.configure("q", "override", Limits(max_running=5))
    driver.pause("q", 0)
    driver.note("k", "n", b"v", 60)
    assert driver.notes("k") == {"n": b"v"}
    assert driver.find("a").state == "delayed"
    assert driver.change(driver.scan("q", "delayed").rows, "retry") == 1
    claim = driver.exchange("q", [], want()).claim
    assert driver.renew([claim.token], 0) == []
    assert driver.abandoned() == [claim]
    driver.exchange("q", [ack(claim)])
    assert (driver.stats()["q"].sent, driver.stats()["q"].done) == (2, 2)


def test_a_newer_format_is_refused(start, connect):
    server = start()
    driver = connect(server.url)
    driver.pause("q", 0)
    assert server.admin.set("shop:format", 2, get=True) == b"1"
    for call in (send, send, drain, lambda driver: driver.warnings()):
        with pytest.raises(BackendError, match=r"format 2.*Upgrade workline"):
            call(driver)
    assert server.admin.keys("shop:open:*") == []


@pytest.mark.parametrize("durable", [False, True])
def test_no_append_only_file_is_warned_of(start, connect, durable):
    warnings = connect(start(durable=durable).url).warnings()
    assert ["appendonly" in warning for warning in warnings] == ([] if durable else [True])


def test_single_sends_share_rows_and_keep_their_order(start, connect):
    server = start()
    drivers = connect(server.url), connect(server.url)
    lines = [b"%097d" % number for number in range(1000)]
    for number, line in enumerate(lines):
        send(drivers[number % 2], line, id=f"m{number}" if number == 500 else "")
    send(drivers[0], b"urgent", priority=1)
    assert server.admin.hlen("shop:rows:q") < 100
    assert drain(drivers[0]) == [b"urgent", *lines]


def test_a_short_claim_takes_a_newer_single_send_of_higher_priority(start, connect):
    driver = connect(start().url)
    send(driver, b"1\n2\n3", count=3)
    send(driver, b"urgent", priority=1)
    assert driver.exchange("q", [], want(1)).claim.pieces[0].data == b"urgent"


def test_batches_may_pass_the_limit_of_unpack(start, connect):
    driver = connect(start().url)
    send(driver)
    claim = driver.exchange("q", [], want()).claim
    members = [Entry("q", b"member", id=f"m{number}", group="g") for number in range(9000)]
    follow_ups = [*members, Entry("q", b"gate", id="g", gate=True)]
    verdict = Verdict(Action.ACK, claim.pieces[0].seq, follow_ups=follow_ups)
    claim = driver.exchange("q", [Settlement(claim.token, [verdict])], want(10_000)).claim
    assert len(claim.pieces) == 9000
    driver.exchange("q", [ack(claim)])
    assert drain(driver) == [b"gate"]


def test_finished_work_leaves_nothing_behind(start, connect):
    server = start()
    driver = connect(server.url)
    send(driver)
    send(driver, id="a", key="k", slot="latest", group="g")
    send(driver, id="b", key="k")
    send(driver, id="c", slot="unique", hold=0.01)
    send(driver, id="g", gate=True)
    send(driver, id="d", delay=inf)
    driver.change([driver.find("d")], "delete")
    assert len(drain(driver)) == 5
    kept = {b"shop:format", b"shop:queues", b"shop:senders"}
    wait_until(lambda: not driver.abandoned() and set(server.admin.keys()) == kept)
