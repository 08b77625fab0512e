"""Wake-ups, by pub/sub."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from math import inf
from threading import Thread
from time import monotonic

from hiredis import ReplyError

from workline.drivers.base import PATIENCE, Watch
from workline.drivers.redis.finder import Finder
from workline.drivers.redis.link import BROKEN, Link
from workline.errors import BackendError

#: Seconds between tries to subscribe: in an outage, and for a user with no right to the channels.
_RETRY, _RETRY_IF_DENIED = 0.5, 60.0
#: How long the caller waits for the first subscription, and for a later one.
_FIRST_WAIT, _LATER_WAIT = 1.0, 0.05


def channel(root: bytes, queue: str) -> bytes:
    """Where the scripts publish a queue's wake-ups."""
    return b"%swake:%s" % (root, queue.encode())


class _Subscriber(Thread):
    """One try to subscribe, in a thread so that a silent server doesn't stall the caller."""

    def __init__(self, finder: Finder, root: bytes, channels: Iterable[bytes]) -> None:
        super().__init__(name="workline-subscribe", daemon=True)
        self._finder, self._root, self._channels = finder, root, channels
        self.link: Link | None = None
        self.retry = _RETRY
        self.start()

    def run(self) -> None:
        deadline = monotonic() + PATIENCE
        try:
            with suppress(BackendError, *BROKEN):
                link = Link(self._finder.primary(self._root, deadline), deadline)
                # The first confirmation means that the whole command has run.
                link.call((b"SUBSCRIBE", *self._channels), deadline)
                self.link = link
        except ReplyError as error:
            if str(error).startswith("NOPERM"):
                self.retry = _RETRY_IF_DENIED
        if not self.link:
            self._finder.doubt(self._root)


class RedisWatch(Watch):
    """A subscription to queues' channels on a root's server, which renews itself when lost."""

    def __init__(self, finder: Finder, root: bytes, queues: Mapping[bytes, str]) -> None:
        self._finder, self._root = finder, root
        self._queues = queues
        self._link: Link | None = None
        self._subscriber: _Subscriber | None = None
        self._next_try = 0.0 if queues else inf
        self._subscribe(_FIRST_WAIT)

    def descriptors(self) -> Sequence[int]:
        return (self._link.fileno(),) if self._link else ()

    def collect(self) -> Iterable[str]:
        if self._link:
            try:
                replies = self._link.arrived()
            except BROKEN:
                self._disconnect()
            else:
                return {self._queues[reply[1]] for reply in replies if reply[0] == b"message"}
        self._subscribe(_LATER_WAIT)
        # Hints may have been missed while there was no subscription.
        return set(self._queues.values()) if self._link else ()

    def close(self) -> None:
        self._disconnect()
        self._subscriber, self._next_try = None, inf

    def _subscribe(self, wait: float) -> None:
        if not self._subscriber and monotonic() >= self._next_try:
            self._subscriber = _Subscriber(self._finder, self._root, self._queues)
            self._subscriber.join(wait)
        if self._subscriber and not self._subscriber.is_alive():
            self._link = self._subscriber.link
            self._next_try = 0.0 if self._link else monotonic() + self._subscriber.retry
            self._subscriber = None

    def _disconnect(self) -> None:
        if self._link:
            self._link.close()
            self._link = None
