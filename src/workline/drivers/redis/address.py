"""Where a server is, and how to open a socket to it."""

import re
import socket
import ssl
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.connection import parse_url

from workline.errors import BackendError, Unavailable, UsageError
from workline.urls import redact


class Address:
    """A server's URL. redis-py reads it and sets up the socket: TCP, TLS or Unix."""

    def __init__(self, url: str) -> None:
        self.location = redact(url)
        try:
            self._options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
            self._kind = self._options.pop("connection_class", redis.Connection)
            self._unconnected(1.0)
            valid = _is_whole(url)
        except (ValueError, TypeError, redis.RedisError):
            # The reason is left out, since it may quote a part of the password.
            valid = False
        if not valid:
            raise UsageError(
                f"{self.location} is not a valid Redis URL. Write redis://USER:PASSWORD@HOST:PORT/DB"
                " or unix:///PATH, with only redis-py's connection options after a ?, and"
                " percent-encode the password."
            )

    def greeting(self) -> list[tuple[str | int, ...]]:
        """The commands that a new connection starts with."""
        user, password, database = map(self._options.get, ("username", "password", "db"))
        commands: list[tuple[str | int, ...]] = []
        if user or password:
            commands.append(("AUTH", user or "default", password or ""))
        if database:
            commands.append(("SELECT", database))
        return commands

    def client_options(self) -> dict[str, Any]:
        """Its login and TLS settings, as redis-py's clients take them."""
        options = {k: v for k, v in self._options.items() if k not in ("host", "port", "db")}
        return {**options, "ssl": True} if self._kind is redis.SSLConnection else options

    def dial(self, seconds: float) -> socket.socket:
        """Open a socket within about this long."""
        # Half is for connecting, and half for the TLS handshake.
        connection = self._unconnected(max(seconds / 2, 0.01))
        try:
            opened: socket.socket = connection._connect()
        except (OSError, UnicodeError, redis.RedisError) as error:
            reason = getattr(error, "strerror", None) or error
            if self._is_tls_mistake(error):
                raise BackendError(
                    f"TLS to Redis at {self.location} failed: {reason}. Check the host's name and "
                    "the URL's ssl_ca_certs, ssl_certfile and ssl_keyfile."
                ) from None
            raise Unavailable(
                f"Can't connect to Redis at {self.location}: {reason}. "
                "Check the URL, and that the server is running."
            ) from None
        return opened

    def _is_tls_mistake(self, error: Exception) -> bool:
        return self._kind is redis.SSLConnection and isinstance(
            error, ssl.SSLCertVerificationError | FileNotFoundError
        )

    def _unconnected(self, timeout: float) -> Any:
        timeouts = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
        return self._kind(**{**self._options, **timeouts})


def _is_whole(url: str) -> bool:
    """redis-py skips the parts that it can't read, and would then use another host or database."""
    parts = urlsplit(url)
    if parts.fragment or (parts.query and "=" not in parts.query.partition("@")[0]):
        return False
    return bool(parts.path if parts.scheme == "unix" else re.fullmatch(r"/?\d*/?", parts.path))
