"""One connection to a server.

It speaks through hiredis directly: redis-py's call path costs as much as the round trip, and has
a timeout for each step where we need one deadline for the whole call.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

from hiredis import ProtocolError, Reader, ReplyError, pack_command

from workline.drivers.redis.address import Address

A = TypeVar("A")
T = TypeVar("T")

#: How long a call may poll for its reply before it sleeps.
_AWAKE = 0.0001
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_READ_SIZE = 2**16


class Link:
    """A logged-in connection, for one thread at a time.

    Calls raise `ReplyError` for the server's refusal. After `TimeoutError`, or any other exception,
    it must be closed. Deadlines are on the monotonic clock.
    """

    def __init__(self, address: Address, deadline: float) -> None:
        self._socket = address.dial(deadline - monotonic())
        self._socket.setblocking(False)
        self._misses = self._skips = 0
        self._reader = Reader()
        try:
            for command in address.greeting():
                self.call(command, deadline)
        except BaseException:
            self.close()
            raise

    def call(self, command: tuple[Any, ...], deadline: float) -> Any:
        """Send a command and return its reply."""
        packed = pack_command(command)
        try:
            sent = self._socket.send(packed)
        except _NOT_YET:
            sent = 0
        while sent < len(packed):
            sent += self._patiently(self._socket.send, memoryview(packed)[sent:], deadline)
        if not self._receive_soon():
            self._feed(self._patiently(self._socket.recv, _READ_SIZE, deadline))
        while (reply := self._reader.gets()) is False:
            self._feed(self._patiently(self._socket.recv, _READ_SIZE, deadline))
        if type(reply) is ReplyError:
            raise reply
        return reply

    def arrived(self) -> list[Any]:
        """Return what the server has sent unasked."""
        with suppress(*_NOT_YET):
            while True:
                self._feed(self._socket.recv(_READ_SIZE))
        return list(iter(self._reader.gets, False))

    def fileno(self) -> int:
        """The socket's descriptor."""
        return self._socket.fileno()

    def close(self) -> None:
        """Close this process's descriptor, which leaves a forked process's copy working."""
        self._socket.close()

    def _receive_soon(self) -> bool:
        """Stay awake for a reply, if this server's have lately been that quick.

        A server on this machine answers in less time than it takes to go to sleep and be woken.
        """
        if self._skips:
            self._skips -= 1
            return False
        until = monotonic() + _AWAKE
        while monotonic() < until:
            try:
                self._feed(self._socket.recv(_READ_SIZE))
            except _NOT_YET:
                continue
            self._misses = 0
            return True
        self._misses = min(self._misses + 1, 10)
        self._skips = 2**self._misses // 4
        return False

    def _patiently(self, transfer: Callable[[A], T], argument: A, deadline: float) -> T:
        if (left := deadline - monotonic()) <= 0:
            raise TimeoutError
        self._socket.settimeout(left)
        try:
            return transfer(argument)
        finally:
            self._socket.setblocking(False)

    def _feed(self, data: bytes) -> None:
        if not data:
            raise ConnectionError("the server closed the connection")
        self._reader.feed(data)

    def __del__(self) -> None:
        # Applications don't close their App, and must not get a ResourceWarning for it.
        with suppress(AttributeError):
            self.close()


#: What a link raises when its connection is of no more use.
BROKEN = (OSError, ProtocolError)
