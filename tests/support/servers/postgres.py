"""PostgreSQL, and a pool in front of it."""

import atexit
import signal
from pathlib import Path

from tests.support.servers.base import HOST, Server


class PostgresServer(Server):
    """PostgreSQL, trusting the user `workline`, with extra settings: `PostgresServer("jit=off")`.

    Without `durable` it doesn't sync, which only a power cut could show.
    """

    programs = ("postgres",)
    greeting = "ready to accept connections"
    stop_signal = signal.SIGINT  # SIGTERM would wait for the clients to leave.
    refuses_root = True
    _template = None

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
            self._run("cp", "-R", self._fresh_data(), "data")
        return ["-D", "data", *(f"--{setting}" for setting in self._settings)]

    def _fresh_data(self):
        """Copying a data folder is much quicker than making one, so each test process keeps one."""
        if not PostgresServer._template:
            maker = PostgresServer()
            atexit.register(maker.close)
            options = "-D data -U workline -A trust -E UTF8 --no-sync"
            maker._run(Path(self.program).resolve().with_name("initdb"), *options.split())
            PostgresServer._template = maker.folder / "data"
        return PostgresServer._template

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
