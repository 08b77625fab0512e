"""Reading from a child."""

import os
from contextlib import suppress

_KEPT_BYTES = 2**18


class PipeReader:
    """Gathers what a child writes to a pipe, so that the child never blocks on it."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self.data = bytearray()
        self.ended = False

    def descriptors(self) -> list[int]:
        """What to wait on for more."""
        return [] if self.ended else [self._descriptor]

    def read(self) -> bool:
        """Take in what has arrived, and say whether there was any."""
        before = len(self.data)
        with suppress(BlockingIOError):
            while not self.ended:
                self.data += (chunk := os.read(self._descriptor, 2**16))
                self.ended = not chunk
        return len(self.data) > before

    def take_text(self) -> str:
        """Return what has arrived, and forget it."""
        self.read()
        text = self.data[-_KEPT_BYTES:].decode(errors="replace").strip()
        self.data.clear()
        return text

    def close(self) -> None:
        """Close the pipe."""
        self.ended = True
        os.close(self._descriptor)
