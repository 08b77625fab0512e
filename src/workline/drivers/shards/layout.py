"""Which shards hold which queues."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from time import monotonic

from workline.drivers.base import Driver, ShardDown, Watch
from workline.drivers.records import Mark
from workline.drivers.shards.health import Shard, ask_each, first_error, ping, roll_call
from workline.drivers.shards.stamps import Stamps
from workline.errors import BackendError, Unavailable

#: After one shard has timed out, the others get this long to show that they answer.
_ROLL_CALL = 0.5
#: A queue is entered in the directory again this often, in case the directory has lost its data.
_ENROL_EVERY = 60.0


class Layout:
    """Shards that each hold a part of every queue."""

    #: Whether a shard holds one queue only.
    by_queue = False

    def __init__(self, drivers: Sequence[Driver], names: list[str]) -> None:
        #: The shards that hold stamps and notes. The first is their home.
        self.directory = [self._shard(each, str(at), at) for at, each in enumerate(drivers)]
        #: Without keys, groups and limits, nothing has to be on one shard rather than another.
        self.is_plain = drivers[0].plain
        self._stamps = None if self.is_plain else Stamps(self.directory, names)

    def open(self) -> None:
        """Check the stamps, if this process hasn't yet."""
        if stamps := self._stamps:
            stamps.agree()
            self._stamps = None

    def of(self, queue: str) -> Sequence[Shard]:
        """A queue's shards, by place. The first is its home."""
        return self.directory

    def named(self, name: str) -> Shard:
        """The shard with this name."""
        place, _, queue = name.partition(".")
        return self.of(queue)[int(place)]

    def known(self) -> Sequence[Shard]:
        """The shards that this process has come across."""
        return self.directory

    def all(self) -> Sequence[Shard]:
        """Every shard."""
        return self.directory

    def enrol(self, queue: str) -> None:
        """Make sure that other processes will find a queue. It comes before any write to it."""

    def watch(self, queues: Sequence[str]) -> Watch:
        """Collect hints from all of these queues' shards."""
        return _Watches([shard.driver.watch(queues) for shard in self.directory])

    def error(self, shards: Iterable[Shard]) -> Unavailable:
        """What to raise when a call can't do without these, of which some are down."""
        some_up = any(shard.error is None for shard in self.known())
        return (ShardDown if some_up else Unavailable)(first_error(shards))

    def require_any(self) -> None:
        """Raise if every shard is down, which is an outage like any other."""
        if all(shard.error for shard in self.known()):
            raise self.error(self.directory)

    def _shard(self, driver: Driver, name: str, place: int) -> Shard:
        return Shard(driver, name, place, self._call_the_roll)

    def _call_the_roll(self) -> None:
        """Spare the caller a timeout for each of the other shards that went with the first."""
        with suppress(BackendError):
            roll_call([shard for shard in self.known() if not shard.error], ping, _ROLL_CALL)


class LayoutByQueue(Layout):
    """Each queue has shards of its own, and the directory lists the queues.

    `drivers` gives a queue's drivers, or for "" the directory's.
    """

    by_queue = True

    def __init__(
        self,
        drivers: Callable[[str], Sequence[Driver]],
        names: list[str],
        watch: Callable[[Sequence[str]], Watch],
    ) -> None:
        super().__init__(drivers(""), names)
        self._drivers = drivers
        self._watch = watch
        self._shards = {"": self.directory}
        self._enrol_at: dict[str, float] = {}

    def of(self, queue: str) -> Sequence[Shard]:
        if queue not in self._shards:
            self._meet([queue])
        return self._shards[queue]

    def known(self) -> Sequence[Shard]:
        return [shard for shards in list(self._shards.values()) for shard in shards]

    def all(self) -> Sequence[Shard]:
        for queues in ask_each(self.directory, lambda driver: driver.notes("queue")).values():
            self._meet(queues)
        return self.known()

    def enrol(self, queue: str) -> None:
        if monotonic() < self._enrol_at.get(queue, 0.0):
            return
        # Unlike a note, a put is confirmed by a replica.
        mark = Mark("queue", queue, 1)
        if ask_each(self.directory, lambda driver: driver.put([], mark)):
            self._enrol_at[queue] = monotonic() + _ENROL_EVERY
        elif queue not in self._enrol_at:
            raise self.error(self.directory)

    def watch(self, queues: Sequence[str]) -> Watch:
        return self._watch(queues)

    def _meet(self, queues: Iterable[str]) -> None:
        new: list[Shard] = []
        for queue in set(queues).difference(list(self._shards)):
            drivers = enumerate(self._drivers(queue))
            shards = [self._shard(each, f"{at}.{queue}", at) for at, each in drivers]
            new += self._shards.setdefault(queue, shards)
        # They may be on the same server as one that is known to be silent.
        if new and any(shard.error for shard in self.known()):
            roll_call(new, ping, _ROLL_CALL)


class _Watches(Watch):
    def __init__(self, watches: list[Watch]) -> None:
        self._watches = watches

    def descriptors(self) -> Sequence[int]:
        return [descriptor for watch in self._watches for descriptor in watch.descriptors()]

    def collect(self) -> Iterable[str]:
        return {queue for watch in self._watches for queue in watch.collect()}

    def close(self) -> None:
        for watch in self._watches:
            watch.close()
