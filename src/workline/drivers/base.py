"""The driver interface. It is provisional: it may change in any release."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Final, Literal

from workline.drivers.records import (
    Claim,
    Entry,
    Layer,
    Limits,
    Mark,
    Page,
    Reply,
    Row,
    Settlement,
    State,
    Stats,
    Want,
)
from workline.errors import Unavailable, Unsupported

#: A driver call that the backend hasn't answered after this many seconds raises `Unavailable`.
PATIENCE: Final = 8.0

Change = Literal["retry", "delete", "move"]


class ShardDown(Unavailable):
    """A call needed a shard that is down. Calls that need only the others may succeed."""


class PartlyStored(ShardDown):
    """A put stored all of its entries but some, whose shards are down."""

    unstored: Sequence[Entry] = ()
    #: What `put` would have returned for the others.
    turned_away: dict[str, str]


class PartlyExchanged(ShardDown):
    """An exchange reached some shards and not others. A caller may go on with what it did."""

    reply: Reply
    #: The tokens of the settlements that must be sent again.
    unreached: Sequence[str] = ()


class Watch(ABC):
    """Hints that queues may have work. One thread uses it, and polls slowly behind it.

    A hint is due whenever a claim could find something sooner than its last `retry_in` said.
    A watch never raises: with its backend down, it has no descriptors and gives no hints.
    """

    @abstractmethod
    def descriptors(self) -> Sequence[int]:
        """File descriptors, of which one becomes readable when there is a hint to collect."""

    @abstractmethod
    def collect(self) -> Iterable[str]:
        """Return the queues hinted at since the last call, without waiting for one."""

    @abstractmethod
    def close(self) -> None:
        """Stop watching."""


class Driver(ABC):
    """The storage of one namespace. Each call is atomic, and times are on the backend's clock.

    Building a driver opens nothing. It is safe in many threads and on both sides of a fork.
    Calls raise `Unavailable` for what may pass by itself, and `BackendError` for what won't.
    """

    #: The backend's name, for messages.
    name: str
    #: Where it is, with no password.
    location: str
    #: The files that hold it all, if any do.
    files: Sequence[str] = ()
    #: Whether a supervisor makes its workers' calls for them. That is for backends where a worker
    #: that stalls in mid-call, because a handler holds the GIL, would stall other processes.
    relayed: bool = False
    #: Whether it is a driver over drivers.
    sharded: bool = False
    #: Whether it only keeps messages in line, with no keys, groups, limits or marks.
    plain: bool = False
    #: Whether `change` can move a group's members to another queue.
    moves_members: bool = True

    @abstractmethod
    def put(self, entries: Sequence[Entry], mark: Mark | None = None) -> dict[str, str]:
        """Store entries durably and in order. A gate comes after its members.

        Returns, by the id of each entry that its slot turned away, the id of the slot's holder.
        """

    def put_within(self, connection: object, entries: Sequence[Entry]) -> dict[str, str]:
        """Like `put`, but inside the caller's transaction on the queue's own database."""
        raise Unsupported(
            f"connection= can't be used on {self.name}, which has no transaction to join. "
            "Send after your commit, or use SQLite or PostgreSQL."
        )

    async def aput_within(self, connection: object, entries: Sequence[Entry]) -> dict[str, str]:
        """Like `put_within`. A driver that does I/O there must not block the event loop here."""
        return self.put_within(connection, entries)

    @abstractmethod
    def exchange(
        self, queue: str, settlements: Sequence[Settlement], want: Want | None = None
    ) -> Reply:
        """Settle claims on a queue, then make a new one. It is safe to send again.

        The claim takes ready messages, due delayed ones included, by priority and then by seq,
        as far as the queue's pause and limits allow.
        """

    @abstractmethod
    def renew(self, tokens: Sequence[str], lease: float) -> list[str]:
        """Let these claims' leases end `lease` seconds from now. Returns the ones that are gone."""

    @abstractmethod
    def abandoned(self, tokens: Sequence[str] | None = None) -> list[Claim]:
        """Read what is left of these claims, or else of some whose lease has run out.

        A claim stays valid until it is settled, by whoever that is. Without `tokens` this is the
        regular sweep, so it also drops some expired notes.
        """

    @abstractmethod
    def watch(self, queues: Sequence[str]) -> Watch:
        """Start collecting hints for these queues."""

    @abstractmethod
    def configure(self, queue: str, layer: Layer, limits: Limits) -> None:
        """Replace one layer of a queue's settings."""

    @abstractmethod
    def pause(self, queue: str, seconds: float) -> None:
        """Allow no claims for this long from now: `inf` until further notice, 0 to resume."""

    @abstractmethod
    def stats(self, queues: Sequence[str] | None = None) -> dict[str, Stats]:
        """Describe these queues, or all that were ever put to, configured or paused.

        The time it takes does not depend on the backlog.
        """

    @abstractmethod
    def scan(
        self, queue: str, state: State, cursor: str = "", limit: int = 100, containing: bytes = b""
    ) -> Page:
        """Read on from `cursor` through at most `limit` rows and a few MiB, in claim order.

        It leaves out rows whose data lacks `containing`. Due messages are made ready first.
        """

    @abstractmethod
    def find(self, message_id: str) -> Row | None:
        """Look up an indexed message. One that is due may still be given as delayed."""

    @abstractmethod
    def change(self, rows: Sequence[Row], change: Change, target: str = "") -> int:
        """Change scanned messages that are unclaimed and still in their row's state.

        A row names its messages by queue, priority, seq and count, so it may be part of a run.
        Returns how many messages were changed.

        - "retry" makes a delayed message ready, and a failed one ready with no history. A failed
          one stays failed if its slot has another holder; a failed gate waits for its members.
        - "delete" removes it, releases its key and fails its group's gate.
        - "move" puts it afresh in the queue `target`, with its history, delay, failure and
          group, unless it is there already or its slot there turns it away. With a key and a
          slot it is the newest there, so it supersedes the others.
        """

    @abstractmethod
    def note(self, kind: str, name: str, value: bytes, keep: float) -> None:
        """Keep a small value for `keep` seconds: `inf` for good, 0 to remove it."""

    @abstractmethod
    def notes(self, kind: str, name: str | None = None) -> dict[str, bytes]:
        """Read the unexpired notes of a kind, or the one with this name."""

    @abstractmethod
    def warnings(self) -> list[str]:
        """Connect, and say in sentences where the backend's set-up puts messages at risk."""

    @abstractmethod
    def close(self) -> None:
        """Close this process's connections. A later call opens new ones."""

    def shards(self) -> dict[str, str | None]:
        """Give each shard's location, and what is wrong with it, or None. Unsharded, it is {}."""
        return {}

    def require(self, feature: str) -> None:  # noqa: B027
        """Raise `Unsupported` if the backend has no place for a feature, named as users write it.

        It needs no connection.
        """

    def vet(self, entries: Sequence[Entry]) -> None:  # noqa: B027
        """Raise what `put` would for entries that this backend can't hold. It stores nothing."""

    def expect_lease(self, lease: float) -> None:  # noqa: B027
        """Hear the app's lease, for a backend that must fix a message's lease at its put."""

    def use_bare_bodies(self, queue: str, name: str) -> None:
        """Share a queue with clients that know no envelope: their bodies are messages of this name.

        It needs no connection.
        """
        raise Unsupported(f"bare= can't be used on {self.name}. It is for beanstalkd's tubes.")

    def now(self) -> float:
        """The time for expiry and schedules, which only the memory backend lets tests move."""
        return time.time()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.location}>"
