"""Sleeping until a descriptor is readable."""

import select
import socket
from collections.abc import Sequence
from contextlib import suppress


def wait_readable(descriptors: Sequence[int], timeout: float) -> None:
    """Return when one of these can be read, or after `timeout` seconds."""
    if hasattr(select, "poll"):  # Unlike `select`, it takes descriptors above 1023.
        poll = select.poll()
        for descriptor in descriptors:
            poll.register(descriptor, select.POLLIN)
        poll.poll(max(0.0, timeout) * 1000)
    else:
        with socket.socket(type=socket.SOCK_DGRAM) as silent:  # Windows refuses an empty list.
            select.select([silent.fileno(), *descriptors], [], [], max(0.0, timeout))


class Alarm:
    """Lets one thread sleep until another thread, or a signal handler, rings."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._rung = False

    def ring(self) -> None:
        """End the current sleep, or the next one. It takes no lock."""
        if not self._rung:
            self._rung = True
            with suppress(OSError):
                self._writer.send(b"!")

    def sleep(self, timeout: float, descriptors: Sequence[int] = ()) -> None:
        """Sleep until it rings, one of the descriptors can be read, or the time is up."""
        if not self._rung:
            wait_readable([self._reader.fileno(), *descriptors], timeout)
        try:  # noqa: SIM105 - this is on the way from a send to its handler.
            self._reader.recv(64)
        except BlockingIOError:
            pass
        self._rung = False

    def close(self) -> None:
        """Free its sockets. Ringing it afterwards does nothing."""
        self._reader.close()
        self._writer.close()
