"""What all test servers share: a free loopback port, and a temporary folder."""

import os
import secrets
import shutil
import signal
import socket
import tempfile
from glob import glob
from pathlib import Path

from tests.support.processes import Process
from tests.support.waiting import wait_until

HOST = "127.0.0.1"
#: Where package managers put server programs that they keep off a user's PATH.
OFF_PATH = (
    "/usr/sbin",
    "/usr/lib/postgresql/*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
)

_reserved = []


class MissingProgram(Exception):
    """A server isn't installed. A test that raises it is skipped, or fails if CI is set."""


def find_program(*names):
    """Return the path of the first of these programs that is installed."""
    folders = [folder for pattern in OFF_PATH for folder in sorted(glob(pattern), reverse=True)]
    for name in names:
        if path := shutil.which(name, path=os.pathsep.join(os.get_exec_path() + folders)):
            return path
    raise MissingProgram(f"{names[0]} is not installed; `make servers` installs it")


def free_port():
    """A port below the range that clients are given, so none takes it while its server is down."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        # Holding the UDP port of that number keeps other tests from choosing it too.
        _reserved.append(socket.socket(type=socket.SOCK_DGRAM))
        try:
            _reserved[-1].bind((HOST, port))
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            _reserved.pop().close()
            continue
        if len(_reserved) > 64:
            _reserved.pop(0).close()
        return port


class Server:
    """A server that keeps its port and folder through restarts. `with` starts and removes it."""

    #: The program's names, by preference.
    programs: tuple[str, ...]
    scheme: str
    #: What it logs once it serves.
    greeting: str
    stop_signal = signal.SIGTERM
    refuses_root = False

    def __init__(self):
        self.program = find_program(*self.programs)
        self.port = free_port()
        # Not under pytest's folder, which other users can't enter and is too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="workline-"))
        self.process = None
        self._options = {"cwd": self.folder, "env": {"LC_ALL": "C"}}
        if self.refuses_root and os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            self._options["user"] = "nobody"

    @property
    def url(self):
        """The URL that workline takes."""
        return f"{self.scheme}://{HOST}:{self.port}"

    def arguments(self):
        """Prepare the folder, and return the program's arguments."""
        raise NotImplementedError

    def start(self):
        """Start it, unless it runs, and wait until it serves."""
        if not (self.process and self.process.running):
            self.kill()
            self.process = Process(self.program, *self.arguments(), **self._options)
            self.process.wait_for(self.greeting)
            wait_until(self._accepts, lambda: f"a connection to {self.process}")
        return self

    def stop(self):
        """Shut it down cleanly."""
        if self.process:
            self.thaw()
            self.process.signal(self.stop_signal)
            self.process.wait()
            self.kill()

    def kill(self):
        """End it with SIGKILL, as in a crash."""
        if self.process:
            self.process.close()
            self.process = None

    def restart(self):
        """Shut it down cleanly and start it again. For a crash, call `kill` and `start`."""
        self.stop()
        self.start()

    def freeze(self):
        """Suspend it: connections stay open, and nothing is answered."""
        self.process.signal_all(signal.SIGSTOP)

    def thaw(self):
        """Let it go on after `freeze`."""
        self.process.signal_all(signal.SIGCONT)

    def close(self):
        """End it and remove its folder."""
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _accepts(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def _run(self, *command):
        with Process(*command, **self._options) as process:
            assert process.wait(60) == 0, f"Failed: {process}"

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()
