"""Each shard is stamped with its place in the set, since keys are hashed by the set's size."""

from collections.abc import Sequence
from functools import partial
from math import inf

from msgspec import Struct, json

from workline.drivers.base import PATIENCE, Driver
from workline.drivers.membership import STAMP
from workline.drivers.records import STATES
from workline.drivers.shards.health import Shard, first_error, roll_call
from workline.errors import BackendError, Unavailable

_FORMAT = 1
_KIND, _NAME = STAMP
#: How long a starting process waits for the slowest shard, if another has answered.
_WAIT = 1.5


class _Stamp(Struct):
    format: int
    place: int = 0
    #: The set, as the process that made it named its shards.
    members: list[str] = []


class Stamps:
    """Checks that a list of shards is the set that it claims to be."""

    def __init__(self, shards: Sequence[Shard], names: list[str]) -> None:
        self._shards = shards
        self._names = self._members = names
        self._is_new = True
        self._admitted: set[int] = set()

    def agree(self) -> None:
        """Refuse another set's shards, and only then stamp the blank ones."""
        found = roll_call(self._shards, _read, _WAIT)
        found = found or roll_call(self._shards, _read, PATIENCE - _WAIT)
        if not found:
            raise Unavailable(first_error(self._shards))
        if stamps := [stamp for stamp in found.values() if stamp]:
            self._members, self._is_new = stamps[0].members, False
        for shard, stamp in sorted(found.items(), key=lambda pair: not pair[1]):
            self._check(shard.place, shard.driver, stamp)
        for shard in self._shards:
            shard.admit = partial(self._admit, shard.place)
        for shard, stamp in found.items():
            if shard.error:
                shard.probe()
            elif stamp:
                self._admitted.add(shard.place)
            else:
                shard.ask(shard.admit)

    def _admit(self, place: int, driver: Driver) -> None:
        stamp = _read(driver)
        self._check(place, driver, stamp)
        if stamp is None:
            driver.note(_KIND, _NAME, json.encode(_Stamp(_FORMAT, place, self._members)), inf)
        self._admitted.add(place)

    def _check(self, place: int, driver: Driver, stamp: _Stamp | None) -> None:
        count = len(self._names)
        if stamp is None:
            # A blank shard may be one of the set that has lost its data.
            if place in self._admitted:
                return
            if len(self._members) != count or self._members[place] != self._names[place]:
                raise _refusal(driver, f"is not one of the set {' '.join(self._members)}")
            if self._is_new and _holds_messages(driver) and not _read(driver):
                raise _refusal(driver, "holds messages that were sent to it alone")
        elif stamp.format > _FORMAT:
            raise BackendError(
                f"The shard at {driver.location} is in format {stamp.format}, and this version of "
                f"workline reads format {_FORMAT}. Upgrade workline."
            )
        elif (stamp.place, len(stamp.members), stamp.members) != (place, count, self._members):
            raise _refusal(
                driver,
                f"is number {stamp.place + 1} of {len(stamp.members)} in the set "
                f"{' '.join(stamp.members)}, and was given as number {place + 1} of {count} in "
                "another",
            )


def _read(driver: Driver) -> _Stamp | None:
    stored = driver.notes(_KIND, _NAME).get(_NAME)
    return json.decode(stored, type=_Stamp) if stored else None


def _holds_messages(driver: Driver) -> bool:
    return any(getattr(stats, state) for stats in driver.stats().values() for state in STATES)


def _refusal(driver: Driver, what: str) -> BackendError:
    return BackendError(
        f"The shard at {driver.location} {what}. Give the same shards in the same order as "
        "before, or give the new set a namespace of its own and move the messages there."
    )
