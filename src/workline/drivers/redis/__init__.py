"""The driver for Redis and Valkey."""

from urllib.parse import quote

from workline.drivers.base import Driver
from workline.drivers.redis.address import Address
from workline.drivers.redis.cluster import open_cluster
from workline.drivers.redis.driver import RedisDriver
from workline.drivers.redis.finder import Finder
from workline.drivers.redis.sentinel import SentinelFinder
from workline.drivers.redis.server import Server


def open_driver(url: str, namespace: str) -> Driver:
    """Make the driver for a server, a sentinel's service or a cluster. It opens no connection."""
    root, variant = f"{quote(namespace, safe='')}:", url.partition("://")[0].partition("+")[2]
    if variant == "cluster":
        return open_cluster(url, root)
    finder = SentinelFinder(url) if variant == "sentinel" else Finder(Address(url))
    return RedisDriver(Server(finder), root)
