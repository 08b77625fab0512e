"""One socket to beanstalkd, on which commands are pipelined."""

import os
import socket
import time
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from math import inf
from weakref import WeakSet

from workline.drivers.base import PATIENCE
from workline.drivers.beanstalkd.address import Address
from workline.errors import BackendError, Unavailable

#: A reply's first line, and its body if it has one.
Answer = tuple[bytes, bytes]

#: The server stops reading while its replies go unread, so no more than this is sent ahead.
_WINDOW = 32 * 2**10
_WITH_BODY = (b"RESERVED ", b"OK ", b"FOUND ")
#: A connection that has answered this recently isn't checked before use.
_RECENTLY = 0.005

_sockets: WeakSet[socket.socket] = WeakSet()


def _close_inherited() -> None:
    # While a child holds a copy, the server can't see the parent die, and keeps its jobs reserved.
    for inherited in list(_sockets):
        inherited.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)


def deadline_from_now() -> float:
    """The monotonic time by which a call that begins now must end."""
    return time.monotonic() + PATIENCE


def fields(body: bytes) -> dict[str, str]:
    """Read the body of a reply to `stats` or its kin. Some versions quote their strings."""
    pairs = (line.partition(": ") for line in body.decode(errors="replace").split("\n")[1:-1])
    return {name: value.strip('"') for name, _, value in pairs}


class Link:
    """An open connection, for one thread at a time. Any failure closes it for good."""

    def __init__(self, address: Address, deadline: float) -> None:
        self.address = address
        #: The monotonic time by which the present call must end.
        self.deadline = deadline
        #: How far job ids are ahead of the server's count of puts, and when that was found out.
        self.id_lead = 0, -inf
        self._pid = os.getpid()
        self._answered_at = 0.0
        try:
            self._socket = self._connect()
        except (OSError, UnicodeError) as error:
            raise self._unavailable(error) from error
        (status, body), (by_id, _) = self.run([b"stats\r\n", b"reserve-job 0\r\n"])
        #: What the server said of itself when this was opened.
        self.server = fields(body)
        if not status.startswith(b"OK ") or by_id != b"NOT_FOUND":
            self.close()
            raise BackendError(
                f"{address.location} is not beanstalkd 1.12 or later. Check the port or upgrade it."
            )
        self.max_job_size = int(self.server["max-job-size"])

    @property
    def closed(self) -> bool:
        """Whether it is known to be closed."""
        return self._socket.fileno() < 0

    def alive(self) -> bool:
        """Whether it is still open at both ends, as far as can be told without asking."""
        if not self.closed and time.monotonic() - self._answered_at > _RECENTLY:
            try:
                self._socket.settimeout(0)
                self._socket.recv(1)
            except BlockingIOError:
                return True
            except OSError:
                pass
            self.close()
        return not self.closed

    def run(self, commands: Sequence[bytes]) -> list[Answer]:
        """Send whole commands, and return the answer to each."""
        answers: list[Answer] = []
        ends = list(accumulate(map(len, commands), initial=0))
        try:
            while (start := len(answers)) < len(commands):
                stop = max(start + 1, bisect_right(ends, ends[start] + _WINDOW) - 1)
                self._limit_wait()
                self._socket.sendall(b"".join(commands[start:stop]))
                self._read(answers, stop)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | ValueError):
                raise self._unavailable(error) from error
            raise
        self._answered_at = time.monotonic()
        return answers

    def run_in(self, tube: bytes, commands: Sequence[bytes]) -> list[Answer]:
        """Run commands that act on the tube in use, and don't keep that tube in being."""
        return self.run([b"use %b\r\n" % tube, *commands, b"use default\r\n"])[1:-1]

    def ping(self) -> None:
        """Wait for the server to answer something."""
        self.run([b"list-tube-used\r\n"])

    def tubes(self) -> list[str]:
        """The names of all the server's tubes."""
        [(_, body)] = self.run([b"list-tubes\r\n"])
        return [line[2:].strip('"') for line in body.decode().split("\n")[1:-1]]

    def close(self) -> None:
        """Close it, which makes the jobs that it has reserved ready again."""
        if os.getpid() == self._pid:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)  # Even if a fork from C has a copy.
        self._socket.close()

    def _connect(self) -> socket.socket:
        failure = OSError("The host has no address")
        for family, kind, _, _, place in socket.getaddrinfo(
            *self.address.server, type=socket.SOCK_STREAM
        ):
            self._socket = socket.socket(family, kind)
            _sockets.add(self._socket)  # Before it connects, which another thread's fork may cross.
            try:
                self._limit_wait()
                self._socket.connect(place)
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return self._socket
            except OSError as error:
                self._socket.close()
                failure = error
        raise failure

    def _limit_wait(self) -> None:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(left)

    def _read(self, answers: list[Answer], count: int) -> None:
        data, at = b"", 0
        for _ in range(count - len(answers)):
            while (end := data.find(b"\r\n", at)) < 0:
                data, at = data[at:] + self._receive(), 0
            line, body, at = data[at:end], b"", end + 2
            if line.startswith(_WITH_BODY):
                size = int(line.rpartition(b" ")[2])
                while len(data) < at + size + 2:
                    data, at = data[at:] + self._receive(), 0
                body, at = data[at : at + size], at + size + 2
            answers.append((line, body))

    def _receive(self) -> bytes:
        self._limit_wait()
        if not (data := self._socket.recv(2**16)):
            raise ConnectionError("It closed the connection")
        return data

    def _unavailable(self, error: Exception) -> Unavailable:
        return Unavailable(
            f"{self.address.location} did not answer ({error}). Check that beanstalkd runs there."
        )
