"""The PostgreSQL backend.

`link` is one connection and `pool` has a process's links. On a link, `tables` is one transaction
of the SQL engine, with its `locks`. `inbox` has the sends that join an application's transaction.
"""

from workline.drivers.base import Driver
from workline.drivers.postgres.address import Address
from workline.drivers.postgres.driver import PostgresDriver


def open_driver(url: str, namespace: str) -> Driver:
    """Build the driver for `postgresql://user:password@host:port/database?option=value`."""
    return PostgresDriver(Address(url), namespace)
