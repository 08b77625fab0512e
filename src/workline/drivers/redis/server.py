"""Running scripts on primaries: connections, resends, redirections and replication."""

import secrets
from collections.abc import Callable
from math import inf
from time import monotonic, sleep
from typing import Any, TypeVar

from hiredis import ReplyError

from workline.drivers.base import PATIENCE
from workline.drivers.redis.address import Address
from workline.drivers.redis.finder import Finder
from workline.drivers.redis.link import BROKEN, Link
from workline.drivers.redis.refusals import explain
from workline.drivers.redis.scripts import Script
from workline.drivers.redis.survey import Survey
from workline.errors import Unavailable
from workline.system.forks import PerProcess

T = TypeVar("T")

#: The pauses before each resend, when connections keep breaking.
_PAUSES = (0.0, 0.01, 0.05, 0.2)
_REPLICA_WAIT_MS = 500
#: Replies which say that the keys are, or soon will be, on another server.
_ELSEWHERE = ("MOVED", "ASK", "TRYAGAIN", "READONLY", "UNBLOCKED", "ERR WAIT", "DEPOSED")
_REDIRECT_PAUSE = 0.02


class _Line:
    """A link to one server, and what that server last said about itself."""

    def __init__(self, address: Address, deadline: float) -> None:
        self.address = address
        self.link = Link(address, deadline)
        try:
            self.survey = Survey(self.link, address.location, deadline)
        except BaseException:
            self.link.close()
            raise
        self._checked: Survey | None = None

    def check(self, finder: Finder, root: bytes, deadline: float) -> Survey:
        """Return a fresh survey, unless the server is no longer the root's primary."""
        if monotonic() > self.survey.stale_at:
            self.survey = Survey(self.link, self.address.location, deadline)
        if self._checked is not self.survey:
            # Its replica may have left in order to take its place.
            former = self._checked.replicas if self._checked else None
            if not (self.survey.replicas or finder.vouches(root, self.address, former, deadline)):
                raise ReplyError("DEPOSED by a failover")
            self._checked = self.survey
        return self.survey

    def confirm(self, finder: Finder, root: bytes, deadline: float) -> None:
        """Wait until a replica has the last write, if there are replicas."""
        # Asking after the write keeps the question out of the message's way to a worker.
        while self.check(finder, root, deadline).replicas:
            if self.link.call((b"WAIT", 1, _REPLICA_WAIT_MS), deadline + _REPLICA_WAIT_MS / 1000):
                return
            if monotonic() > deadline - _REPLICA_WAIT_MS / 1000:
                raise Unavailable(
                    f"Redis at {self.address.location} has the write, but no replica confirmed "
                    "it. Check the replicas."
                )


class _Session:
    """One caller's lines, and the name and rising number that outlast them and mark each put."""

    def __init__(self) -> None:
        self.name = secrets.token_urlsafe(12).encode()
        self.number = 0
        self.lines: dict[Address, _Line] = {}

    def disconnect(self, address: Address) -> None:
        if line := self.lines.pop(address, None):
            line.link.close()

    def close(self) -> None:
        for address in list(self.lines):
            self.disconnect(address)


class Server:
    """The primaries that a finder leads to, with as many connections as callers at once."""

    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        # A primary that was replaced goes on answering for a while, and would keep its workers.
        self._check_every = 1.0 if finder.roams else inf
        self._idle: PerProcess[list[_Session]] = PerProcess(list)

    def run(self, script: Script, root: bytes, *arguments: bytes | str | int) -> Any:
        """Run a script on the keys under `root`, and send it again if the connection breaks.

        A script that stores gets a sender's name and number ahead of its arguments.
        """
        idle = self._idle.get()
        try:
            session = idle.pop()
        except IndexError:
            session = _Session()
        command: tuple[Any, ...] = ()

        def attempt(line: _Line, deadline: float) -> Any:
            nonlocal command
            if not command:
                marks: tuple[bytes | int, ...] = ()
                if script.stores:
                    clock = int((monotonic() + line.survey.clock_offset) * 1e6)
                    session.number = max(session.number + 1, clock)
                    marks = (session.name, session.number)
                command = (b"EVALSHA", script.digest, b"1", root, *marks, *arguments)
            if not script.stores and monotonic() > line.survey.stale_at + self._check_every:
                line.check(self.finder, root, deadline)
            try:
                reply = line.link.call(command, deadline)
            except ReplyError as error:
                if not str(error).startswith("NOSCRIPT"):
                    raise
                reply = line.link.call((b"EVAL", script.source, *command[2:]), deadline)
            if script.stores:
                line.confirm(self.finder, root, deadline)
            return reply

        try:
            return self._insist(session, root, attempt)
        finally:
            idle.append(session)

    def survey(self, root: bytes) -> Survey:
        """Ask a root's server about itself, on a connection of its own."""
        session = _Session()
        try:
            return self._insist(session, root, lambda line, _: line.survey)
        finally:
            session.close()

    def close(self) -> None:
        """Close this process's connections that no call is using."""
        idle = self._idle.get()
        while True:
            try:
                idle.pop().close()
            except IndexError:
                return

    def _insist(self, session: _Session, root: bytes, attempt: Callable[[_Line, float], T]) -> T:
        """Repeat an attempt through broken connections and changes of primary."""
        finder, deadline = self.finder, monotonic() + PATIENCE
        resends = 0
        while True:
            address = finder.primary(root, deadline)
            try:
                if (line := session.lines.get(address)) is None:
                    line = session.lines[address] = _Line(address, deadline)
                return attempt(line, deadline)
            except BaseException as error:
                # A reply may still be on its way, or the name may lead to a new primary by now.
                if not (isinstance(error, ReplyError) and str(error).startswith("ASK")):
                    session.disconnect(address)
                    finder.doubt(root)
                may_follow = finder.roams and monotonic() < deadline - _REDIRECT_PAUSE
                if isinstance(error, ReplyError):
                    if not (may_follow and str(error).startswith(_ELSEWHERE)):
                        raise explain(str(error), address.location) from None
                    sleep(_REDIRECT_PAUSE)
                elif isinstance(error, BROKEN):
                    _pause_or_give_up(error, address.location, resends, deadline)
                    resends += 1
                elif not (may_follow and isinstance(error, Unavailable)):
                    raise
                elif finder.primary(root, deadline) is address:
                    finder.doubt(root)
                    raise


def _pause_or_give_up(error: BaseException, location: str, resends: int, deadline: float) -> None:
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
