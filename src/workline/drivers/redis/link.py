"""One connection to a server.

It speaks through hiredis directly: redis-py's call path costs as much as the round trip, and has
a timeout for each step where we need one deadline for the whole call.
"""

import ssl
from contextlib import suppress
from time import monotonic
from typing import Any

from hiredis import ProtocolError, Reader, ReplyError, pack_command

from workline.drivers.redis.address import Address

#: The socket's timeout. Waiting in ticks keeps a deadline without setting a timeout at each call.
_TICK = 0.1
_READ_SIZE = 2**16


class Link:
    """A logged-in connection, for one thread at a time.

    Calls raise `ReplyError` for the server's refusal. After `TimeoutError`, or any other exception,
    it must be closed. Deadlines are on the monotonic clock.
    """

    def __init__(self, address: Address, deadline: float) -> None:
        self._socket = address.dial(deadline - monotonic())
        self._socket.settimeout(_TICK)
        self._reader = Reader()
        try:
            for command in address.greeting():
                self.call(command, deadline)
        except BaseException:
            self.close()
            raise

    def call(self, command: tuple[Any, ...], deadline: float) -> Any:
        """Send a command and return its reply."""
        unsent = pack_command(command)
        while True:
            try:
                sent = self._socket.send(unsent)
            except TimeoutError:
                sent = 0
            if sent == len(unsent):
                break
            unsent = memoryview(unsent)[sent:]
            if monotonic() > deadline:
                raise TimeoutError
        while True:
            try:
                self._receive()
            except TimeoutError:
                if monotonic() > deadline:
                    raise
                continue
            reply = self._reader.gets()
            if reply is not False:
                if type(reply) is ReplyError:
                    raise reply
                return reply
            if monotonic() > deadline:
                raise TimeoutError

    def stop_waiting(self) -> None:
        """Prepare for `arrived`. There can be no more calls."""
        self._socket.setblocking(False)

    def arrived(self) -> list[Any]:
        """Return what the server has sent unasked."""
        with suppress(BlockingIOError, ssl.SSLWantReadError):
            while True:
                self._receive()
        return list(iter(self._reader.gets, False))

    def fileno(self) -> int:
        """The socket's descriptor."""
        return self._socket.fileno()

    def close(self) -> None:
        """Close this process's descriptor, which leaves a forked process's copy working."""
        self._socket.close()

    def _receive(self) -> None:
        data = self._socket.recv(_READ_SIZE)
        if not data:
            raise ConnectionError("the server closed the connection")
        self._reader.feed(data)

    def __del__(self) -> None:
        # Applications don't close their App, and must not get a ResourceWarning for it.
        with suppress(AttributeError):
            self.close()


#: What a link raises when its connection is of no more use.
BROKEN = (OSError, ProtocolError)
