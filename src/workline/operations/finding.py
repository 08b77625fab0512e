"""Finding the backend and the queues that an operator names."""

import os
from collections.abc import Sequence

from workline.drivers.base import Driver
from workline.drivers.membership import refuse_lone_shard
from workline.drivers.records import Stats
from workline.errors import UsageError


def absence(driver: Driver) -> str:
    """Say where the backend's file should be, if it isn't there. Any call would create it."""
    for file in driver.files:
        if not os.path.exists(file):
            return (
                f"There is no database at {file}. "
                "Run this in the application's folder, or give --url."
            )
    return ""


def lost_shards(driver: Driver) -> list[str]:
    """Say in a sentence each which shards don't answer, so that their messages go uncounted."""
    return [f"The shard {where} is down: {why}" for where, why in driver.shards().items() if why]


def known_queues(driver: Driver, names: Sequence[str] | None = None) -> dict[str, Stats]:
    """Describe these queues, or else all. A name that was never used is refused, as a typo."""
    refuse_lone_shard(driver)
    known = driver.stats()
    for name in names or ():
        if name not in known:
            some = ", ".join(list(known)[:10]) + ", ..." * (len(known) > 10)
            cure = f"Choose from {some}." if known else "Check --url and --namespace."
            raise UsageError(f"There is no queue named {name!r} on {driver.location}. {cure}")
    return {name: known[name] for name in names or known}
