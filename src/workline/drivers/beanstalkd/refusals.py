"""The features that beanstalkd has no place for."""

from typing import NoReturn

from workline.errors import Unsupported

#: For each, how users write it, and why there is no place for it.
LACKING = {
    "ordered_by": ("ordered_by=", "has no keys"),
    "latest_by": ("latest_by=", "has no keys"),
    "unique_by": ("unique_by=", "has no keys"),
    "keep_result": ("keep_result=", "keeps nothing of a finished job"),
    "send_group": ("send_group", "can't make one job wait for others"),
    "schedule": ("schedule", "can't make just one worker send each tick"),
    "rate": ("rate=", "can't limit reserves"),
    "max_running": ("max_running=", "can't limit reserves"),
    "lifo": ("order='lifo'", "always gives the oldest job"),
    "status": ("status", "has no index of message ids"),
    "cancel": ("cancel", "has no index of message ids"),
}


def refuse(feature: str) -> NoReturn:
    """Raise `Unsupported` for a feature in `LACKING`."""
    written, why = LACKING[feature]
    raise Unsupported(
        f"{written} can't be used on beanstalkd, which {why}. Use SQLite, Redis or PostgreSQL."
    )
