"""Sharding: one driver over many, for a list of URLs and for a Redis Cluster alike."""

from collections.abc import Sequence

from workline.drivers.base import Driver
from workline.drivers.shards.driver import ShardedDriver
from workline.drivers.shards.layout import Layout
from workline.drivers.shards.seqs import MOST_SHARDS
from workline.errors import UsageError


def shard(drivers: Sequence[Driver]) -> Driver:
    """Make one driver of independent servers of one kind. Their order is part of the set."""
    if not 0 < len(drivers) <= MOST_SHARDS:
        raise UsageError(f"There are {len(drivers):,} shards. Give 1 to {MOST_SHARDS:,}.")
    if any(isinstance(driver, ShardedDriver) for driver in drivers):
        raise UsageError("A Redis Cluster can't be one of a list of shards. Give it ?shards=N.")
    if len(kinds := sorted({driver.name for driver in drivers})) > 1:
        raise UsageError(f"The shards are on {' and '.join(kinds)}. Give servers of one kind.")
    locations = [driver.location for driver in drivers]
    if kinds != ["memory"] and (twice := [at for at in locations if locations.count(at) > 1]):
        raise UsageError(f"The shard {twice[0]} is listed twice. List each one once.")
    return ShardedDriver(Layout(drivers, locations), kinds[0], " ".join(locations))
