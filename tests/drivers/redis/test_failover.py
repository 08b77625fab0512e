"""Redis Cluster and Sentinel, on servers that die and slots that move in the middle of a load."""

import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress
from uuid import uuid4

import pytest
import redis
from redis.crc import key_slot

from tests.drivers.redis.work import drain, send
from tests.support.servers import RedisServer, free_port
from tests.support.servers.redis_sets import RedisCluster, RedisSentinels
from tests.support.waiting import wait_until
from workline import App, Context, Message
from workline.drivers.redis.cluster import slots, tags
from workline.errors import BackendError, NotConfirmed, Unavailable, UsageError


class Job(Message):
    n: int


class Keyed(Message, ordered_by="key"):
    n: int
    key: int


class Receipt(Message, queue="receipts"):
    n: int


class Load:
    """A producer and a consumer. Every message is followed up in another queue."""

    def __init__(self, url):
        self.confirmed, self.unconfirmed, self.receipts = [], [], []
        self.producer, self.worker = App(url), App(url, lease=2)
        self.stop = threading.Event()

        @self.worker.handler
        def work(msg: Job | Keyed, ctx: Context):
            ctx.send(Receipt(msg.n))

        @self.worker.handler
        def file(msg: Receipt):
            self.receipts.append(msg.n)

    def produce(self):
        for n in range(100_000):
            if self.stop.wait(0.002):
                return
            try:
                self.producer.send(Keyed(n, n % 20) if n % 2 else Job(n))
                self.confirmed.append(n)
            except NotConfirmed:
                self.unconfirmed.append(n)

    def go_on(self):
        """Wait for 60 sends in a row, which take in every key, and for the last one's receipt."""
        start = len(self.confirmed) + 60

        def flowing():
            last = self.confirmed[start:] and self.confirmed[-60:]
            return last and last[-1] - last[0] == 59 and last[-1]

        newest = wait_until(flowing, "sends to be confirmed", timeout=60)
        wait_until(lambda: newest in self.receipts, "work to go on", timeout=60)


@contextmanager
def under_load(url):
    """Afterwards, every send that was confirmed must have its receipt."""
    load = Load(url)
    consumer = load.worker.consumer()
    threads = [threading.Thread(target=each, daemon=True) for each in (load.produce, consumer.run)]
    for thread in threads:
        thread.start()
    try:
        load.go_on()
        yield load
        load.go_on()
        load.stop.set()
        threads[0].join()

        def missing():
            return set(load.confirmed) - set(load.receipts)

        wait_until(lambda: not missing(), missing, timeout=60)
    finally:
        load.stop.set()
        consumer.stop()
        for thread in threads:
            thread.join(30)
        load.producer.close()
        load.worker.close()


def test_every_slot_has_a_tag():
    assert [key_slot(b"{%d}" % tag) for tag in tags()] == list(range(16384))


@pytest.mark.parametrize("count", [3, 6, 12])
def test_a_queue_is_spread_evenly_over_equal_primaries(count):
    for queue in ("default", "email", "q"):
        shares = Counter(slot * 3 // 16384 for slot in slots(queue, count))
        assert list(shares.values()) == [count // 3] * 3


def test_a_cluster_loses_a_primary():
    with (
        RedisCluster(replicas=True, password="s3cret") as cluster,
        under_load(cluster.url + "?shards=3"),
    ):
        cluster.servers[0].kill()


def test_slots_migrate_with_no_failed_send_and_no_repeat():
    with RedisCluster() as cluster, under_load(cluster.url + "?shards=2") as load:
        for queue in ("default", "receipts", "", "default"):
            for slot in slots(queue, 2):
                owner = cluster.owner(slot)
                cluster.migrate(slot, next(s for s in cluster.servers if s is not owner))
                load.go_on()
    assert (load.unconfirmed, sorted(load.receipts)) == ([], load.confirmed)


def test_no_script_runs_on_half_of_a_slot(connect, impatient):
    def midway():
        for call in (send, drain):
            with pytest.raises(Unavailable, match="migrating"):
                call(connect(cluster.url))

    with RedisCluster(primaries=2) as cluster:
        driver = connect(cluster.url)
        send(driver, b"a", id="a", key="k")
        send(driver, b"b", id="b", key="k")
        [slot] = slots("q", 1)
        [target] = [server for server in cluster.servers if server is not cluster.owner(slot)]
        cluster.migrate(slot, target, midway)
        assert drain(driver) == [b"a", b"b"]


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_sentinels_replace_the_primary(fault):
    with RedisSentinels(password="s3cret") as servers, under_load(servers.url) as load:
        primary, replica = servers.servers
        if fault == "killed":
            servers.sentinels[0].kill()
            primary.kill()
        else:
            primary.freeze()
        wait_until(lambda: replica.admin.info()["role"] == "master", "the failover", timeout=60)
        if fault == "frozen":
            primary.thaw()
        load.go_on()


def test_a_primary_that_is_replaced_while_it_runs_confirms_nothing_by_itself(connect):
    with RedisSentinels() as servers:
        driver, replica, confirmed = connect(servers.url), servers.servers[1], []
        send(driver, b"first")
        servers.sentinels[-1].admin.execute_command("SENTINEL", "FAILOVER", "shop")
        wait_until(lambda: replica.admin.info()["role"] == "master", "the failover")

        def send_more():
            with suppress(Unavailable):
                send(driver, data := uuid4().hex.encode())
                confirmed.append(data)
            return len(confirmed) == 5

        wait_until(send_more, timeout=60)
        assert set(drain(connect(replica.url))) >= {b"first", *confirmed}


def test_a_thawed_cluster_primary_confirms_nothing_by_itself():
    with RedisCluster(replicas=True) as cluster, under_load(cluster.url):
        [slot] = slots("default", 1)
        primary = cluster.owner(slot)
        witness = next(server for server in cluster.servers if server is not primary)
        primary.freeze()
        wait_until(lambda: cluster.owner(slot, witness) is not primary, "the failover", timeout=60)
        primary.thaw()


def test_a_cluster_takes_tls_and_the_documented_rights(cleanup, connect):
    rights = "user app on >s3cret ~shop:* &shop:* +@all -@dangerous +info"
    config = ["cluster-enabled yes", f"cluster-port {free_port()}", "tls-cluster yes", rights]
    server = cleanup.enter_context(
        RedisServer(*config, "tls-ca-cert-file certificate.pem", tls=True)
    )
    admin = cleanup.enter_context(redis.Redis.from_url(server.url))
    admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    wait_until(lambda: b"state:ok" in admin.execute_command("CLUSTER", "INFO"))
    driver = connect(server.url.replace("rediss://", "rediss+cluster://app:s3cret@") + "&shards=2")
    watch = cleanup.enter_context(closing(driver.watch(["q"])))
    wait_until(lambda: watch.collect() or watch.descriptors())
    send(driver)
    assert (set(wait_until(watch.collect)), drain(driver)) == ({"q"}, [b"hello"])


def test_wrong_logins_and_names_are_explained(connect, start):
    with RedisSentinels(password="s3cret") as servers, RedisCluster(password="s3cret") as cluster:
        for url, cause in [
            (servers.url.replace("watchword", "s3cret"), "sentinel_password=PASSWORD"),
            (servers.url.replace("s3cret", "watchword"), "refused the login"),
            (servers.url.replace("/shop", "/other"), "service 'other'"),
            (cluster.url.replace("s3cret", "watchword"), "refused the login"),
            (start().url.replace("redis:", "redis+cluster:"), "not a cluster"),
        ]:
            with pytest.raises(BackendError, match=cause) as caught:
                send(connect(url))
            assert not isinstance(caught.value, Unavailable)
            assert not any(word in str(caught.value) for word in ("s3cret", "watchword"))


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:s3cret@127.0.0.1",
        "redis+sentinel://:s3cret@127.0.0.1/shop/first",
        "redis+sentinel://:s3cret/x@127.0.0.1/shop",
        "redis+cluster://:s3cret@",
        "redis+cluster://:s3cret@127.0.0.1:port",
        "redis+cluster://:s3cret@127.0.0.1:7000,127.0.0.1:99999",
        "redis+cluster://:s3cret@127.0.0.1/3",
        "redis+cluster://:s3cret@127.0.0.1?shards=0",
        "redis+cluster://:s3cret@127.0.0.1?shards=many",
        "redis+cluster://:s3cret@127.0.0.1?shard=3",
    ],
)
def test_a_wrong_url_is_refused_without_its_password(url):
    with pytest.raises(UsageError) as caught:
        App(url)
    assert "s3cret" not in str(caught.value)
