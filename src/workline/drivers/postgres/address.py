"""Where the server is, how to connect to it, and what to say when it refuses."""

import re
import threading
from concurrent.futures import Future
from time import monotonic
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq.abc import PGconn

from workline.drivers.base import PATIENCE
from workline.errors import BackendError, Unavailable, UsageError
from workline.urls import redact

_DEFAULTS = {
    "fallback_application_name": "workline",
    "connect_timeout": 3,  # For each host, so that a silent one leaves time for the next.
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
}
#: libpq gives no code for a failed connection. These are the refusals that won't pass.
_LASTING = re.compile(
    "authentication failed|no password supplied|does not exist|no such (database|user)|pg_hba"
    "|permission denied|not permitted|certificate|not support SSL|invalid .*value|invalid port"
)
#: Classes of SQLSTATE, and single ones, that pass: connection trouble, lack of resources, shutdown
#: or timeout, I/O errors, a lock timeout, and a primary that has become a replica.
_PASSING = ("08", "53", "57", "58", "55P03", "25006")


class _Connection(psycopg.Connection[Any]):
    def __del__(self, _: object = None) -> None:
        """Don't warn that it is open: its `PGconn` lives on, and closes itself."""


class Address:
    """A checked URL."""

    def __init__(self, url: str) -> None:
        self.location = redact(url)
        try:
            # libpq would take the rest of such a password for a host or database, and print it.
            if re.search("[@/].*@", url.partition("://")[2], re.DOTALL) or "\0" in url:
                raise ValueError
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            raise UsageError(
                f"{self.location!r} is not a PostgreSQL URL. Write "
                "postgresql://user:password@host:5432/database with only libpq's options, "
                "and with %40 for @, %2F for / and %25 for % within any part."
            ) from None
        self._options["client_encoding"] = "UTF8"

    def dial(self, deadline: float) -> PGconn:
        """Log in. It takes a thread, because looking up a host name has no timeout."""
        outcome: Future[PGconn] = Future()

        def connect() -> None:
            try:
                outcome.set_result(_Connection.connect(**self._options).pgconn)
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=connect, name="workline-connect", daemon=True).start()
        try:
            return outcome.result(max(0.0, deadline - monotonic()))
        except (psycopg.Error, UnicodeError) as error:
            reason = _first_line(error).rpartition("failed: ")[2]
            if _LASTING.search(str(error)) or not isinstance(error, psycopg.OperationalError):
                raise BackendError(
                    f"PostgreSQL at {self.location} refused the connection: {reason}. "
                    "Check the URL's user, password, database and options."
                ) from None
            raise Unavailable(
                f"Can't reach PostgreSQL at {self.location}: {reason}. Check that it is up."
            ) from None

    def explain(self, error: Exception) -> BackendError:
        """Turn psycopg's error, or a timeout, into ours."""
        where, code = f"PostgreSQL at {self.location}", getattr(error, "sqlstate", None)
        if isinstance(error, TimeoutError):
            return Unavailable(
                f"{where} didn't answer in {PATIENCE:g} s. Check that it is up, and that nothing "
                "has locked workline's tables."
            )
        reason = _first_line(error)
        if code is None or code.startswith(_PASSING):
            return Unavailable(f"{where} is not available: {reason}. Check the server.")
        if code == "42501":
            return BackendError(
                f"{where} refused this user: {reason}. Have an administrator run the SQL that "
                "`workline schema --grant USER` prints."
            )
        return BackendError(f"{where} failed: {reason} (SQLSTATE {code}). See the server's log.")


def _first_line(error: Exception) -> str:
    """Later lines may quote a message's data."""
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")
