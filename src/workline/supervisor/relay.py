"""Making a worker's backend calls in its supervisor, for drivers that ask for it.

A handler that holds the GIL freezes its worker's other threads. If one of those were inside an
SQLite transaction, no process could send or renew until the handler let go.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import Any, cast

from msgspec import msgpack

from workline.drivers.base import Driver
from workline.drivers.records import Reply, Settlement
from workline.system.processes import hang_up

#: These need no connection, or must be the worker's own.
_LOCAL = frozenset({"name", "location", "now", "require", "sharded", "watch"})


def _unpack(kind: type[object], packed: bytes) -> object:
    return msgpack.decode(packed, type=kind)


# These hold thousands of small records, which pickle would take one by one.
for _kind in (Reply, Settlement):
    ForkingPickler.register(_kind, lambda record: (_unpack, (type(record), msgpack.encode(record))))


class _Remote:
    def __init__(self, driver: Driver, line: Connection) -> None:
        self._driver = driver
        self._line = line

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in _LOCAL:
            return cast(Callable[..., Any], getattr(self._driver, name))

        def call(*arguments: object) -> Any:
            self._line.send((name, arguments))
            if isinstance(answer := self._line.recv(), Exception):
                raise answer
            return answer

        return call


def remote(driver: Driver, line: Connection) -> Driver:
    """In the worker: a stand-in for the driver, for the pump's thread alone."""
    return cast(Driver, _Remote(driver, line))


class Relay:
    """In the supervisor: a thread that answers one worker's calls."""

    def __init__(self, driver: Driver, line: Connection) -> None:
        self._driver = driver
        self._line = line
        self._thread = threading.Thread(target=self._serve, name="workline-relay", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """After the worker's death, wait until its last call has taken effect."""
        hang_up(self._line.fileno())
        self._thread.join()
        self._line.close()

    def _serve(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                name, arguments = self._line.recv()
                try:
                    answer = getattr(self._driver, name)(*arguments)
                except Exception as error:
                    answer = error
                self._line.send(answer)
