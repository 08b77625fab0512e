"""Child processes that run handlers: tying them to their parent, and learning how they ended."""

import faulthandler
import os
import signal
import sys
import threading
import time
from contextlib import suppress

from workline.verdicts import Trouble
from workline.waiting import wait_readable

_PR_SET_PDEATHSIG = 1
_KEPT_BYTES = 2**18


def become_child(parent: int, stacks: int) -> None:
    """In a new child: die with the parent, and write stacks to a descriptor on a crash or request.

    On Linux the parent is the thread that forked, so that thread must outlive the child.
    """
    # A terminal's Ctrl-C reaches the whole process group, but the parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGUSR1, lambda *_: None)
    faulthandler.enable(stacks)
    faulthandler.register(signal.SIGUSR2, stacks)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    else:
        threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    if os.getppid() != parent:
        os._exit(1)


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


class Inbox:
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


def dump_stacks(pid: int, stacks: Inbox) -> str:
    """Ask a child for its threads' stacks. That works even while it spins in C."""
    stacks.take_text()
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGUSR2)
    wait_readable(stacks.descriptors(), 0.5)
    while stacks.read():
        wait_readable(stacks.descriptors(), 0.03)
    return stacks.take_text()


def kill_tree(pid: int) -> None:
    """Kill a child, and every process that it has started."""
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(pid)
        root.suspend()  # So that it starts no more, and doesn't react to their deaths.
        for process in [*root.children(recursive=True), root]:
            with suppress(psutil.Error):
                process.kill()


def describe_exit(code: int) -> str:
    """Put an exit code, which is negative for a signal, in words."""
    if code >= 0:
        return f"exited with status {code}"
    names = {each.value: each.name for each in signal.Signals}
    hint = ", perhaps for using too much memory" if -code == signal.SIGKILL else ""
    return f"was killed by {names.get(-code, f'signal {-code}')}{hint}"


def crash(code: int, stacks: str) -> Trouble:
    """The error of a message whose process ended under it."""
    return Trouble(f"Its process {describe_exit(code)}.", stacks)


def overrun(timeout: float | None, stacks: str) -> Trouble:
    """The error of a message whose process was killed for its timeout."""
    return Trouble(f"TimeoutError: The handler timed out after {timeout:g} s.", stacks)
