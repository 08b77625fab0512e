"""Real servers, each on a free loopback port with a temporary folder of its own."""

import os
import secrets
import shutil
import signal
import socket
import tempfile
from contextlib import suppress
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
        with suppress(OSError), socket.socket() as probe:
            probe.bind((HOST, port))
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


class RedisServer(Server):
    """Redis or Valkey, with extra lines of redis.conf: `RedisServer("maxmemory 4mb")`.

    With `durable` it syncs every write to its append-only file. With `tls` or `unix`, `url` leads
    to that kind of socket. The URL carries no password, whatever the extra lines set.
    """

    programs = ("redis-server", "valkey-server")
    scheme = "redis"
    greeting = "eady to accept connections"

    def __init__(self, *config, durable=False, tls=False, unix=False):
        super().__init__()
        self.certificate = self.folder / "certificate.pem" if tls else None
        self.socket = self.folder / "redis.sock" if unix else None
        lines = [f"bind {HOST}", f"port {self.port}", 'save ""']
        if durable:
            lines += ["appendonly yes", "appendfsync always"]
        if unix:
            lines += [f"unixsocket {self.socket}"]
        if tls:
            self._make_certificate()
            lines += ["port 0", f"tls-port {self.port}", "tls-auth-clients no"]
            lines += [f"tls-cert-file {self.certificate}", "tls-key-file key.pem"]
        (self.folder / "redis.conf").write_text("\n".join([*lines, *config, ""]))

    @property
    def url(self):
        if self.socket:
            return f"unix://{self.socket}"
        if self.certificate:
            return f"rediss://{HOST}:{self.port}?ssl_ca_certs={self.certificate}"
        return super().url

    def arguments(self):
        return [self.folder / "redis.conf"]

    def _make_certificate(self):
        request = "req -x509 -nodes -days 2 -newkey rsa:2048 -keyout key.pem -subj /CN=localhost"
        names = f"subjectAltName=DNS:localhost,IP:{HOST}"
        self._run(
            find_program("openssl"), *request.split(), "-addext", names, "-out", self.certificate
        )


class PostgresServer(Server):
    """PostgreSQL, trusting the user `workline`, with extra settings: `PostgresServer("jit=off")`.

    Without `durable` it doesn't sync, which only a power cut could show.
    """

    programs = ("postgres",)
    greeting = "ready to accept connections"
    stop_signal = signal.SIGINT  # SIGTERM would wait for the clients to leave.
    refuses_root = True

    def __init__(self, *settings, durable=False):
        super().__init__()
        self._settings = [
            f"listen_addresses={HOST}",
            f"port={self.port}",
            "unix_socket_directories=",
            "logging_collector=off",
            f"fsync={'on' if durable else 'off'}",
            *settings,
        ]

    @property
    def url(self):
        return f"postgresql://workline@{HOST}:{self.port}/postgres"

    def arguments(self):
        if not (self.folder / "data").exists():
            options = "-D data -U workline -A trust -E UTF8 --no-sync"
            self._run(Path(self.program).resolve().with_name("initdb"), *options.split())
        return ["-D", "data", *(f"--{setting}" for setting in self._settings)]

    def close(self):
        # An immediate shutdown frees its shared memory, which SIGKILL would leave behind.
        self.stop_signal = signal.SIGQUIT
        self.stop()
        super().close()


class PgBouncer(Server):
    """A transaction-mode pool in front of a `PostgresServer`, with extra lines of its settings."""

    programs = ("pgbouncer",)
    greeting = "process up"
    refuses_root = True
    url = PostgresServer.url

    def __init__(self, postgres, *config):
        super().__init__()
        lines = [
            "[databases]",
            f"* = host={HOST} port={postgres.port} user=workline",
            "[pgbouncer]",
            f"listen_addr = {HOST}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
        ]
        (self.folder / "pgbouncer.ini").write_text("\n".join([*lines, *config, ""]))
        self.stop_signal = signal.SIGQUIT

    def arguments(self):
        return ["pgbouncer.ini"]


class BeanstalkdServer(Server):
    """beanstalkd, with extra arguments. With `durable` it syncs every write to its log."""

    programs = ("beanstalkd",)
    scheme = "beanstalkd"
    greeting = "bind"

    def __init__(self, *arguments, durable=False):
        super().__init__()
        self._arguments = [*(["-b", self.folder, "-f0"] if durable else []), *arguments]

    def arguments(self):
        return ["-V", "-l", HOST, "-p", self.port, *self._arguments]
