"""Wake-ups, by LISTEN."""

import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from time import monotonic

from psycopg import Error

from workline.drivers.base import PATIENCE
from workline.drivers.hints import Hints
from workline.drivers.postgres.address import Address
from workline.drivers.postgres.link import Link
from workline.errors import BackendError
from workline.system.waiting import Alarm

_RETRY_SECONDS = 0.5
#: How long the caller waits for the first LISTEN.
_FIRST_WAIT = 1.0
_QUIET_SECONDS = 60.0


class PostgresWatch(Hints):
    """A thread that listens, and connects again when it must.

    It reads even while its consumer is busy, because the server keeps every notification until
    the slowest listener has read it, and fails the commits that send more once it is full.
    """

    def __init__(self, address: Address, channel: str, queues: Sequence[str]) -> None:
        super().__init__(queues)
        self.live = False
        self._address = address
        self._channel = channel
        self._tried = threading.Event()
        self._closing = Alarm()
        threading.Thread(target=self._run, name="workline-listen", daemon=True).start()
        self._tried.wait(_FIRST_WAIT)

    def close(self) -> None:
        super().close()
        self._closing.ring()

    def _run(self) -> None:
        with closing(self._closing):
            while not self.closed:
                deadline = monotonic() + PATIENCE
                with (
                    suppress(BackendError, Error, OSError),
                    closing(Link(self._address.dial(deadline), deadline)) as link,
                ):
                    self._listen(link)
                    break
                self.live = False
                self._tried.set()
                self._closing.sleep(_RETRY_SECONDS)
        self._tried.set()

    def _listen(self, link: Link) -> None:
        if not link.direct:  # LISTEN would stay behind, in a session that others use.
            return
        link.call([(f'LISTEN "{self._channel}"'.encode(), ())])
        if self._tried.is_set():
            self.hint(self.queues)  # For what was sent while nobody listened.
        self.live = True
        self._tried.set()
        while not self.closed:
            self._closing.sleep(_QUIET_SECONDS, [link.connection.socket])
            self.hint(link.notifications())
