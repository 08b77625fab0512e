"""Sets of Redis servers: a cluster, a primary with sentinels, and independent shards."""

from contextlib import ExitStack

import redis

from tests.support.servers.base import HOST, free_port
from tests.support.servers.redis import RedisServer
from tests.support.waiting import wait_until

SLOTS = 16384


class _Set:
    """`with` starts its `servers`, each of which has a plain client as its `admin`."""

    def __init__(self, *config, password=None, durable=False):
        self._config = ["repl-diskless-sync-delay 0", *config]
        if password:
            self._config += [f"requirepass {password}", f"masterauth {password}"]
        self._password, self._durable = password, durable
        self._login = f":{password}@" if password else ""
        self._stack = ExitStack()
        self.servers = []

    def _add(self, *config):
        server = self._start(RedisServer(*self._config, *config, durable=self._durable))
        self.servers.append(server)
        return server

    def _start(self, server, password=None):
        self._stack.enter_context(server)
        password = password or self._password
        client = redis.Redis(HOST, server.port, password=password, protocol=2)
        server.admin = self._stack.enter_context(client)
        return server

    def __enter__(self):
        try:
            self._set_up()
        except BaseException:
            self._stack.close()
            raise
        return self

    def __exit__(self, *_):
        self._stack.close()


def _hosts(servers):
    return ",".join(f"{HOST}:{server.port}" for server in servers)


def _has_replica(server):
    return server.admin.info("replication").get("slave0", {}).get("state") == "online"


class RedisShards(_Set):
    """Independent servers."""

    def __init__(self, *config, count=3, **options):
        super().__init__(*config, **options)
        self._count = count

    @property
    def url(self):
        """Their URLs, separated by spaces."""
        return " ".join(server.url for server in self.servers)

    def _set_up(self):
        for _ in range(self._count):
            self._add()


class RedisCluster(_Set):
    """Primaries with equal ranges of slots. With `replicas` each has one, and fails over soon."""

    def __init__(self, *config, primaries=3, replicas=False, **options):
        timeout = f"cluster-node-timeout {1500 if replicas else 60_000}"
        super().__init__("cluster-enabled yes", timeout, *config, **options)
        self._count, self._replicas = primaries, replicas

    @property
    def url(self):
        """The URL that workline takes."""
        return f"redis+cluster://{self._login}{_hosts(self.servers[:3])}"

    def owner(self, slot, asking=None):
        """The primary of a slot."""
        ranges = _cluster(asking or self.servers[-1], "SLOTS")
        [port] = [primary[1] for low, high, primary, *_ in ranges if low <= slot <= high]
        return next(server for server in self.servers if server.port == port)

    def migrate(self, slot, target, midway=lambda: None):
        """Move a slot as redis-cli does, but a key at a time, and call `midway` after the first."""
        source = self.owner(slot, target)
        source_id, target_id = (_cluster(server, "MYID") for server in (source, target))
        _cluster(target, "SETSLOT", slot, "IMPORTING", source_id)
        _cluster(source, "SETSLOT", slot, "MIGRATING", target_id)
        calls = [midway]
        while keys := _cluster(source, "GETKEYSINSLOT", slot, 1):
            source.admin.migrate(HOST, target.port, keys, 0, 10_000, auth=self._password)
            while calls:
                calls.pop()()
        for server in dict.fromkeys([target, source, *self.servers[: self._count]]):
            _cluster(server, "SETSLOT", slot, "NODE", target_id)

    def _set_up(self):
        buses = [free_port() for _ in range(self._count * (1 + self._replicas))]
        for epoch, bus in enumerate(buses, 1):
            _cluster(self._add(f"cluster-port {bus}"), "SET-CONFIG-EPOCH", epoch)
        primaries = self.servers[: self._count]
        for at, server in enumerate(primaries):
            low, high = (n * SLOTS // self._count for n in (at, at + 1))
            _cluster(server, "ADDSLOTSRANGE", low, high - 1)
        for at, server in enumerate(self.servers):
            for other, bus in zip(self.servers[:at], buses, strict=False):
                _cluster(server, "MEET", HOST, other.port, bus)
        self._wait_for_all(b" master ", b",master ", count=len(buses))
        for primary, replica in zip(primaries, self.servers[self._count :], strict=False):
            _cluster(replica, "REPLICATE", _cluster(primary, "MYID"))
        if self._replicas:
            wait_until(lambda: all(map(_has_replica, primaries)), "the replicas")
            self._wait_for_all(b"slave ", count=self._count)
        wait_until(lambda: all(b"state:ok" in _cluster(s, "INFO") for s in self.servers), "slots")

    def _wait_for_all(self, *roles, count):
        def known(server):
            return sum(_cluster(server, "NODES").count(role) for role in roles) == count

        wait_until(lambda: all(map(known, self.servers)), "the nodes to know each other")


def _cluster(server, *arguments):
    return server.admin.execute_command("CLUSTER", *arguments)


class _Sentinel(RedisServer):
    greeting = "Sentinel ID is"

    def arguments(self):
        return [*super().arguments(), "--sentinel"]


class RedisSentinels(_Set):
    """A primary, a replica and three sentinels, which have a password of their own."""

    @property
    def url(self):
        """The URL that workline takes."""
        hosts = _hosts(self.sentinels)
        return f"redis+sentinel://{self._login}{hosts}/shop?sentinel_password=watchword"

    def _set_up(self):
        primary = self._add()
        self._add(f"replicaof {HOST} {primary.port}")
        wait_until(lambda: _has_replica(primary), "the replica")
        config = [
            "requirepass watchword",
            f"sentinel monitor shop {HOST} {primary.port} 2",
            "sentinel down-after-milliseconds shop 1000",
            "sentinel failover-timeout shop 3000",
            *([f"sentinel auth-pass shop {self._password}"] if self._password else []),
        ]
        self.sentinels = [self._start(_Sentinel(*config), "watchword") for _ in range(3)]

        def ready(sentinel):
            state = sentinel.admin.sentinel_master("shop")
            replicas = sentinel.admin.sentinel_slaves("shop")
            linked = [each for each in replicas if each["master-link-status"] == "ok"]
            return state["num-other-sentinels"] == 2 and linked

        wait_until(lambda: all(map(ready, self.sentinels)), "the sentinels to know each other")
