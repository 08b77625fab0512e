"""Keeping one shard of a set from being used as if it were the whole backend."""

from workline.drivers.base import Driver
from workline.errors import BackendError

#: The kind and name of the note that gives a shard's place in its set.
STAMP = "shards", "stamp"


def refuse_lone_shard(driver: Driver) -> None:
    """Raise if this is one shard of a set, on which keys and limits would not hold."""
    if not driver.sharded and driver.notes(*STAMP):
        raise BackendError(
            f"{driver.location} is one shard of a set. Give the URLs of all its shards, in their "
            "order, or use another namespace."
        )
