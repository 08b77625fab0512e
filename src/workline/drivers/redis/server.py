"""Running scripts on one server: connections, resends and replication."""

import secrets
from time import monotonic, sleep
from typing import Any

from hiredis import ReplyError

from workline.drivers.base import PATIENCE
from workline.drivers.redis.address import Address
from workline.drivers.redis.link import BROKEN, Link
from workline.drivers.redis.refusals import explain
from workline.drivers.redis.scripts import Script
from workline.drivers.redis.survey import Survey
from workline.errors import Unavailable
from workline.forks import PerProcess

#: The pauses before each resend, when connections keep breaking.
_PAUSES = (0.0, 0.01, 0.05, 0.2)
_REPLICA_WAIT_MS = 500


class _Session:
    """One caller's link, and the name and rising number that outlast it and mark each put."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self.name = secrets.token_urlsafe(12).encode()
        self.number = 0
        self.link: Link | None = None
        self.survey: Survey

    def connect(self, deadline: float) -> Link:
        self.link = link = Link(self._address, deadline)
        self.survey = Survey(link, self._address.location, deadline)
        return link

    def confirm(self, link: Link, deadline: float) -> None:
        """Wait until a replica has the last write, if there are replicas."""
        while True:
            # Asking after the write keeps the question out of the message's way to a worker.
            if monotonic() > self.survey.stale_at:
                self.survey = Survey(link, self._address.location, deadline)
            if not self.survey.has_replicas:
                return
            if link.call((b"WAIT", 1, _REPLICA_WAIT_MS), deadline + _REPLICA_WAIT_MS / 1000):
                return
            if monotonic() > deadline - _REPLICA_WAIT_MS / 1000:
                raise Unavailable(
                    f"Redis at {self._address.location} has the write, but no replica confirmed "
                    "it. Check the replicas."
                )

    def disconnect(self) -> None:
        if self.link:
            self.link.close()
            self.link = None


class Server:
    """A primary, reached through as many connections as there are callers at once."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._idle: PerProcess[list[_Session]] = PerProcess(list)

    def run(self, script: Script, root: bytes, *arguments: bytes | str | int) -> Any:
        """Run a script on the keys under `root`, and send it again if the connection breaks.

        A script that stores gets a sender's name and number ahead of its arguments.
        """
        now = monotonic()
        deadline = now + PATIENCE
        idle = self._idle.get()
        try:
            session = idle.pop()
        except IndexError:
            session = _Session(self.address)
        command: tuple[Any, ...] = ()
        resends = 0
        try:
            while True:
                try:
                    link = session.link or session.connect(deadline)
                    if not command:
                        if script.stores:
                            clock = int((now + session.survey.clock_offset) * 1e6)
                            session.number = max(session.number + 1, clock)
                            arguments = (session.name, session.number, *arguments)
                        command = (b"EVALSHA", script.digest, b"1", root, *arguments)
                    try:
                        reply = link.call(command, deadline)
                    except ReplyError as error:
                        if not str(error).startswith("NOSCRIPT"):
                            raise
                        reply = link.call((b"EVAL", script.source, *command[2:]), deadline)
                    if script.stores:
                        session.confirm(link, deadline)
                    return reply
                except BROKEN as error:
                    session.disconnect()
                    self._pause_or_give_up(error, resends, deadline)
                    resends += 1
        except BaseException as error:
            # A reply may still be on its way, or the name may lead to a new primary by now.
            session.disconnect()
            if isinstance(error, ReplyError):
                raise explain(str(error), self.address.location) from None
            raise
        finally:
            idle.append(session)

    def survey(self) -> Survey:
        """Ask the server about itself, on a connection of its own."""
        deadline, session = monotonic() + PATIENCE, _Session(self.address)
        resends = 0
        while True:
            try:
                session.connect(deadline)
            except BROKEN as error:
                self._pause_or_give_up(error, resends, deadline)
                resends += 1
            except ReplyError as error:
                raise explain(str(error), self.address.location) from None
            else:
                return session.survey
            finally:
                session.disconnect()

    def close(self) -> None:
        """Close this process's connections that no call is using."""
        idle = self._idle.get()
        while True:
            try:
                idle.pop().disconnect()
            except IndexError:
                return

    def _pause_or_give_up(self, error: Exception, resends: int, deadline: float) -> None:
        location = self.address.location
        if monotonic() > deadline:
            raise Unavailable(
                f"Redis at {location} did not answer within {PATIENCE:g} s. "
                "Check the server and the network."
            ) from None
        if resends == len(_PAUSES):
            raise Unavailable(
                f"The connection to Redis at {location} keeps breaking: {error}. "
                "Check that it is a Redis server, and whether it needs rediss:// for TLS."
            ) from None
        sleep(_PAUSES[resends])
