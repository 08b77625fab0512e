"""The driver for Redis and Valkey."""

from urllib.parse import quote

from workline.drivers.base import Driver
from workline.drivers.redis.address import Address
from workline.drivers.redis.driver import RedisDriver
from workline.drivers.redis.server import Server


def open_driver(url: str, namespace: str) -> Driver:
    """Make the driver for a `redis://`, `rediss://` or `unix://` URL. It opens no connection."""
    return RedisDriver(Server(Address(url)), f"{quote(namespace, safe='')}:")
