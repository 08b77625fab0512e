"""Running the `workline` command, and messages to run it on."""

import json
import os
import pty
import sys
import threading
from contextlib import suppress

from typer.testing import CliRunner

from tests.support.processes import Process
from workline import Message
from workline.cli import commands


class Receipt(Message, queue="email"):
    order_id: int


class Refund(Message, queue="email"):
    order_id: int


class Step(Message, queue="email", ordered_by="account"):
    account: str
    number: int


class Commands:
    """Runs the command in this process, with these variables set."""

    def __init__(self, env):
        self.env = env

    def __call__(self, *words, code=0, stdin=None, env=None):
        """Run it, check its exit code, and return the result."""
        words, env = [str(word) for word in words], self.env | (env or {})
        result = CliRunner().invoke(commands, words, stdin, env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *words, **options):
        """What it prints with --json."""
        return json.loads(self(*words, "--json", **options).stdout)

    def values(self, *words):
        """The bodies of the messages that `list` gives."""
        return [each["value"] for each in self.json("list", *words)]

    def refusal(self, *words, code=2, **options):
        """The one line with which it refuses."""
        (line,) = self(*words, code=code, **options).stderr.splitlines()
        return line


def fail(app, errors, queue="email"):
    """Fail the next messages of a queue, one with each error."""
    for error in errors:
        app.queue(queue).fail(app.queue(queue).claim(wait=5), error)


class Terminal:
    """The command as a process on a pseudo-terminal. Use it with `with`."""

    def __init__(self, *words, env=None):
        self._ours, theirs = pty.openpty()
        self._drawn = bytearray()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        env = {"TERM": "xterm", "COLUMNS": "80", "LINES": "40", "PYTHONUTF8": "1", **(env or {})}
        self.process = Process(sys.executable, "-m", "workline", *words, env=env, **streams)
        os.close(theirs)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def text(self):
        """All that it has drawn so far."""
        return self._drawn.decode(errors="replace")

    def type(self, text):
        """Press keys."""
        os.write(self._ours, text.encode())

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._ours, 65536):
                self._drawn += data

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.close()
        self._reader.join(10)
        os.close(self._ours)
