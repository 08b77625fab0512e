"""Waking idle consumers in other processes, with one named pipe for each queue.

A bell rings once. Listeners open the pipe and never read it. Whoever has news removes the pipe
and writes a byte, which every listener then sees, and they hang up a new one. So a send costs one
failed `rename` while nobody is idle, and a few system calls however many are.
"""

import os
import select
from collections.abc import Iterable, Sequence
from contextlib import suppress
from threading import get_ident

from workline.drivers.base import Watch

#: Windows has no named pipes of this kind, so there consumers only poll.
_AVAILABLE = hasattr(os, "mkfifo")


def ring(folder: str, queues: Iterable[str]) -> None:
    """Wake these queues' listeners."""
    for queue in queues if _AVAILABLE else ():
        # Taking it down first means that two ringers can't remove a new bell unrung.
        taken = f"{folder}/ {os.getpid()} {get_ident()}"
        try:
            os.rename(_path(folder, queue), taken)
            descriptor = os.open(taken, os.O_RDWR | os.O_NONBLOCK)
        except OSError:
            continue
        with suppress(OSError):
            os.write(descriptor, b"!")
            os.unlink(taken)
        os.close(descriptor)


def _path(folder: str, queue: str) -> str:
    return f"{folder}/{queue.replace('/', '%')}"


class Bells(Watch):
    """Listens to the bells of some queues."""

    def __init__(self, folder: str, queues: Sequence[str]) -> None:
        self._folder = folder
        self._queues: dict[int, str] = {}
        self._unhung = list(queues) if _AVAILABLE else []
        if _AVAILABLE:
            self._poll = select.poll()
        self._hang()

    def descriptors(self) -> Sequence[int]:
        return list(self._queues)

    def collect(self) -> Iterable[str]:
        rung = [self._drop(each) for each, _ in self._poll.poll(0)] if self._queues else []
        self._unhung += rung
        self._hang()
        return rung

    def close(self) -> None:
        for descriptor in list(self._queues):
            self._drop(descriptor)

    def _drop(self, descriptor: int) -> str:
        self._poll.unregister(descriptor)
        os.close(descriptor)
        return self._queues.pop(descriptor)

    def _hang(self) -> None:
        self._unhung = [queue for queue in self._unhung if not self._listen(queue)]

    def _listen(self, queue: str) -> bool:
        path = _path(self._folder, queue)
        try:
            if not os.path.isdir(self._folder):
                os.makedirs(self._folder, mode=0o700, exist_ok=True)
            with suppress(FileExistsError):
                os.mkfifo(path, 0o600)
            descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        except OSError:
            return False
        self._poll.register(descriptor, select.POLLIN)
        self._queues[descriptor] = queue
        return True
