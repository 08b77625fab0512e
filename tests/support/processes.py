"""Subprocesses that are cleaned up with all their descendants."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.waiting import wait_until


def is_alive(process):
    """Whether a `psutil.Process` still runs. A zombie that nobody reaps does not."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Process:
    """A command in a process group of its own, with stdout and stderr collected in one file.

    `env` is added to ours, and other options go to `subprocess.Popen`. Call `close`, or use `with`.
    """

    def __init__(self, *command, env=None, **options):
        self.command = [str(part) for part in command]
        descriptor, path = tempfile.mkstemp(prefix="workline-output-")
        os.close(descriptor)
        self._log = Path(path)
        self._last_output = None
        with self._log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})},
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options},
            )
        self.pid = self.popen.pid
        self._root = psutil.Process(self.pid)

    @classmethod
    def python(cls, *arguments, **options):
        """Run the tests' own interpreter."""
        return cls(sys.executable, *arguments, **options)

    @property
    def output(self):
        """All that it has written so far."""
        if self._last_output is not None:
            return self._last_output
        return self._log.read_text(encoding="utf-8", errors="replace")

    @property
    def running(self):
        """Whether it has yet to exit."""
        return self.popen.poll() is None

    def children(self):
        """Its living descendants, as `psutil.Process` objects."""
        try:
            return [child for child in self._root.children(recursive=True) if is_alive(child)]
        except psutil.NoSuchProcess:
            return []

    def signal(self, number):
        """Signal this process alone."""
        self.popen.send_signal(number)

    def signal_all(self, number):
        """Signal it and then its descendants, also those in other process groups."""
        self.signal(number)
        for child in self.children():
            with suppress(psutil.NoSuchProcess):
                child.send_signal(number)

    def wait(self, timeout=30.0):
        """Wait for it to exit and return its code, which is negative for a signal."""
        wait_until(lambda: not self.running, lambda: f"the exit of {self}", timeout=timeout)
        return self.popen.returncode

    def wait_for(self, text, timeout=30.0):
        """Wait until it has written `text`, and fail at once if it exits without."""
        wait_until(
            lambda: not self.running or text in self.output,
            lambda: f"{text!r} from {self}",
            timeout=timeout,
        )
        assert text in self.output, f"Exit code {self.popen.returncode} before {text!r} from {self}"

    def kill(self):
        """End it and its descendants with SIGKILL, and wait until they are gone."""
        # Stopped, it can't start a child between the listing and the kill.
        self.signal(signal.SIGSTOP)
        family = {*self.children(), *self._group()}
        self.popen.kill()
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self.popen.wait()
        wait_until(lambda: not any(map(is_alive, family)), f"the children of {self.pid} to end")

    def close(self):
        """Kill what is left of it. Its `output` stays readable."""
        if self._last_output is None:
            self.kill()
            self._last_output = self.output
            self._log.unlink()

    def _group(self):
        """Orphans are no longer descendants, but they are still in its process group."""
        if psutil.pid_exists(self.pid) and not self._root.is_running():
            return  # The id has gone to a stranger, so our group is empty.
        for pid in psutil.pids():
            with suppress(OSError, psutil.NoSuchProcess):
                if os.getpgid(pid) == self.pid:
                    yield psutil.Process(pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __str__(self):
        return f"`{' '.join(self.command)}`, which wrote:\n{self.output[-4000:]}"
