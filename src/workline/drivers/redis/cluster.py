"""Redis Cluster: each shard of each queue is a root in a hash slot of its own.

A script declares only its root as a key, and no key has that very name. So while a slot migrates,
and its keys are split between two servers, the old one answers ASK and runs nothing. We never
follow an ASK: we wait for the MOVED that comes when all the keys are together again.
"""

from binascii import crc_hqx
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from time import monotonic

import redis
from redis.cluster import ClusterNode, NodesManager
from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS
from redis.crc import key_slot
from redis.exceptions import RedisClusterException

from workline.drivers.base import Driver, Watch
from workline.drivers.redis.address import Address
from workline.drivers.redis.driver import RedisDriver
from workline.drivers.redis.finder import Finder, Node, Seeds
from workline.drivers.redis.refusals import explain
from workline.drivers.redis.server import Server
from workline.drivers.redis.watch import RedisWatch, channel
from workline.drivers.shards.driver import ShardedDriver
from workline.drivers.shards.layout import LayoutByQueue
from workline.drivers.shards.seqs import MOST_SHARDS
from workline.errors import BackendError, Unavailable, UsageError

_FORM = "redis+cluster://USER:PASSWORD@HOST:PORT,HOST:PORT?shards=N"
#: The numbers below this, as hash tags, reach every slot.
_TAGS = 109_758
#: How long the map of slots serves roots that are in doubt, and how long it proves a primary alone.
_FRESH, _ALONE = 0.05, 5.0


def open_cluster(url: str, prefix: str) -> Driver:
    """Make the driver for a `redis+cluster://` URL, whose keys start with `prefix`."""
    seeds = Seeds(url, 6379, ["shards"], _FORM)
    if seeds.path not in ([], ["0"]):
        raise UsageError(f"{seeds.location} names a database, and a cluster has none. Drop it.")
    text = seeds.ours.get("shards", "1")
    count = int(text) if text.isdecimal() and len(text) < 5 else 0
    if not 0 < count <= MOST_SHARDS:
        raise UsageError(f"shards={text!r:.20} is not valid. Give 1 to {MOST_SHARDS:,}.")
    server = Server(ClusterFinder(seeds))

    def roots(queue: str) -> dict[int, str]:
        return {slot: f"{prefix}{{{tags()[slot]}}}:{queue}:" for slot in slots(queue, count)}

    def drivers(queue: str) -> list[Driver]:
        made: list[Driver] = []
        for slot, root in roots(queue).items():
            made.append(driver := RedisDriver(server, root))
            driver.location = f"slot {slot} ({queue or 'list of queues'})"
        return made

    def watch(queues: Sequence[str]) -> Watch:
        # What is published anywhere in a cluster reaches all of it, so one subscription will do.
        channels = {channel(root.encode(), q): q for q in queues for root in roots(q).values()}
        return RedisWatch(server.finder, next(iter(channels), b""), channels)

    layout = LayoutByQueue(drivers, [f"slot-{slot}" for slot in slots("", count)], watch)
    return ShardedDriver(layout, "Redis Cluster", seeds.location)


def slots(queue: str, count: int) -> list[int]:
    """A queue's slots, evenly spaced so that primaries with equal ranges get equal shares."""
    first = key_slot(queue.encode())
    return [(first + place * SLOTS // count) % SLOTS for place in range(count)]


@cache
def tags() -> Sequence[int]:
    """For each slot, the lowest number that hashes to it."""
    lowest = [0] * SLOTS
    for number in reversed(range(_TAGS)):
        lowest[crc_hqx(b"%d" % number, 0) % SLOTS] = number
    return lowest


class ClusterFinder(Finder):
    """Reads the map of slots through redis-py, from any node that answers."""

    roams = True

    def __init__(self, seeds: Seeds) -> None:
        self.location = seeds.location
        self._seeds = seeds
        self._options = seeds.client_options()
        self._nodes = seeds.nodes
        #: Each slot's primary, followed by its replicas.
        self._map: dict[int, list[ClusterNode]] = {}
        self._read_at = 0.0
        self._primaries: dict[bytes, Address] = {}
        self._doubted: dict[bytes, Address | None] = {}

    def primary(self, root: bytes, deadline: float) -> Address:
        if found := self._primaries.get(root):
            return found
        slot = key_slot(root)
        if slot not in self._map or (root in self._doubted and self._age() > _FRESH):
            doubted = self._doubted.get(root)
            self._read(
                sorted(self._nodes, key=lambda n: self._seeds.address(n) is doubted), deadline
            )
        if not (holders := self._holders(slot)):
            raise Unavailable(
                f"No primary at {self.location} serves slot {slot}. Run redis-cli --cluster check."
            )
        self._doubted.pop(root, None)
        self._primaries[root] = found = self._seeds.address(holders[0])
        return found

    def doubt(self, root: bytes) -> None:
        self._doubted[root] = self._primaries.pop(root, None)

    def vouches(
        self, root: bytes, address: Address, former: list[Node] | None, deadline: float
    ) -> bool:
        slot = key_slot(root)
        # The map leaves out replicas that were new when it was read.
        replicas = (former or []) + self._holders(slot)[1:]
        if replicas or self._age() > (_FRESH if former is None else _ALONE):
            # A replica that has taken over is the first to know, and the old primary the last.
            others = sorted(self._nodes, key=lambda node: self._seeds.address(node) is address)
            self._read(replicas + others, deadline)
        return any(self._seeds.address(node) is address for node in self._holders(slot)[:1])

    def _age(self) -> float:
        return monotonic() - self._read_at

    def _holders(self, slot: int) -> list[Node]:
        return [(node.host, node.port) for node in self._map.get(slot, ())]

    def _read(self, nodes: list[Node], deadline: float) -> None:
        """Take the map from the first of these that gives it."""
        cause: BaseException = TimeoutError("no time was left")
        for node in dict.fromkeys(nodes):
            if monotonic() > deadline:
                break
            try:
                with closing(NodesManager([ClusterNode(*node)], **self._options)) as manager:  # type: ignore[no-untyped-call]
                    self._map, self._read_at = manager.slots_cache, monotonic()
                    known = [(each.host, each.port) for each in manager.nodes_cache.values()]
            except (RedisClusterException, redis.RedisError) as error:
                cause = error.__cause__ or error
            except IndexError:  # What redis-py raises for a cluster that has no slots yet.
                cause = LookupError("no slots are assigned")
            else:
                self._nodes = list(dict.fromkeys([node, *known, *self._seeds.nodes]))
                return
        if isinstance(cause, redis.AuthenticationError):
            raise explain("WRONGPASS", self.location)
        if isinstance(cause, RedisClusterException):
            raise BackendError(
                f"Redis at {self.location} refused CLUSTER SLOTS. Use redis:// if it is not a "
                "cluster, or else grant this user +cluster|slots."
            )
        raise Unavailable(
            f"Can't connect to the Redis Cluster at {self.location}: {str(cause).rstrip('. ')}. "
            "Check the URL, and that the servers are running."
        )
