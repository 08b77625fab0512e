"""What drivers take and return. To a driver, a message is one line of opaque bytes.

The unit of storage is the *row*. A row is either a *run* of plain messages, joined by newlines,
or a single message that has an `id` and is indexed by it. Every message has a sequence number
(*seq*) that gives its place in the order sent and is never used again in its queue; a run's
messages have consecutive ones. Drivers split a run whenever a call concerns only a part of it.
"""

from enum import IntEnum
from math import inf
from typing import Final, Literal, get_args

from msgspec import Struct

from workline.units import format_rate

State = Literal["ready", "delayed", "blocked", "claimed", "failed"]
STATES: Final[tuple[State, ...]] = get_args(State)

#: The history that a driver gives to a group's gate when a member can no longer succeed.
GROUP_BROKEN: Final = b'{"error":"A member of its group was cancelled, deleted or expired."}'


class Entry(Struct, array_like=True, gc=False):
    """One row to store. Without an `id` it has only the first four fields, and `batch`."""

    queue: str
    data: bytes
    count: int = 1
    #: Higher runs first. It fits in 32 bits, signed.
    priority: int = 0
    #: Indexes the message, in the whole namespace. An id that is already indexed is not stored.
    id: str = ""
    delay: float = 0.0
    #: Of a queue's messages with one key, all but the first by seq are blocked.
    key: str = ""
    #: Names "this type and key". With a `key`, the newest message in a slot supersedes the others:
    #: at once, or when they come back from a claim. Without one, the slot's message turns newer
    #: ones away until it fails or is gone, and for `hold` seconds after its ack.
    slot: str = ""
    hold: float = 0.0
    #: The id of the gate that waits for this message.
    group: str = ""
    #: A gate is blocked while any message has its id as `group`, and takes no part in keys or
    #: slots. When none has, it is stored afresh (new seq, no delay) as an ordinary message.
    gate: bool = False
    #: Attempts and errors so far. Opaque, like `data`.
    history: bytes = b""
    #: Store it as failed, unless its key blocks it.
    failed: bool = False
    #: Entries with one name here, and no key or slot, go to one shard. It is not stored.
    batch: str = ""


class Row(Struct, array_like=True, gc=False):
    """A stored row. Times are Unix seconds on the backend's clock."""

    #: Its `delay` is what remains of the delay, and its `failed` agrees with `state`.
    entry: Entry
    seq: int
    state: State
    #: When it was sent, plus the delay it was sent with. Retries don't change it.
    since: float
    #: For a gate, how many members are left.
    pending: int = 0


class Page(Struct, array_like=True):
    """A step of a scan. It may hold no rows and still not be the last."""

    rows: list[Row]
    #: Where to go on, or None at the end.
    cursor: str | None


class Mark(Struct, array_like=True):
    """Makes a put happen once: only if `number` is above the last one stored under its name.

    The number is kept in decimal as the note (`kind`, `name`), for `keep` seconds.
    """

    kind: str
    name: str
    number: int
    keep: float = inf


class Action(IntEnum):
    """What happens to claimed messages."""

    #: Gone, successfully.
    ACK = 0
    #: Ready again, unchanged and in their old place.
    RETURN = 1
    #: Back in its old place after `delay`, indexed by `id`, with a new `history`.
    RETRY = 2
    #: Failed, indexed by `id`, with a new `history`. It keeps holding its key and its group.
    FAIL = 3


class Verdict(Struct, array_like=True, gc=False):
    """An action on those messages from `seq` to `seq + count - 1` that are still in the claim.

    If there are none it has no effect at all, which makes a resend harmless. Only a bare ACK or
    RETURN has a `count` above 1.
    """

    action: Action
    seq: int
    count: int = 1
    #: False if no handler started on it, which refunds its place in the rate limit.
    started: bool = True
    id: str = ""
    history: bytes = b""
    delay: float = 0.0
    #: With RETRY: pause the queue for at least this long from now.
    pause: float = 0.0
    #: With FAIL: fail the gate of its group too.
    breaks_group: bool = False
    #: With ACK: keep this as the note ("result", `id`) for `keep` seconds.
    result: bytes = b""
    keep: float = 0.0
    #: With ACK: put these, in any queue, after the ack.
    follow_ups: list[Entry] = []


class Settlement(Struct, array_like=True):
    """Verdicts on some or all of a claim. The claim ends when its last message is settled."""

    token: str
    #: Sorted by seq, and not overlapping.
    verdicts: list[Verdict]
    #: Seconds that handlers spent on these, for the queue's `busy` counter.
    busy: float = 0.0
    #: Apply it only if the lease has run out. If not, the claim is reported as lost.
    if_expired: bool = False


class Limits(Struct, frozen=True, omit_defaults=True):
    """One layer of a queue's settings. None leaves it to the layer below; 0 means no limit."""

    #: At most `rate` starts in any `period` seconds. They are set together.
    rate: int | None = None
    period: float | None = None
    #: At most this many messages claimed at once.
    max_running: int | None = None
    lifo: bool | None = None

    def in_words(self) -> list[str]:
        """Its rate and its `max_running`, if it has them."""
        rate = [format_rate(self.rate, self.period)] if self.rate and self.period else []
        return rate + ([f"{self.max_running:,} at once"] if self.max_running else [])


#: What the application's code declares, and what an operator puts on top of it.
Layer = Literal["declared", "override"]


class Want(Struct, array_like=True):
    """A request for a claim."""

    #: Names the claim, and is never used for another. If that claim exists, it is returned again.
    token: str
    count: int
    lease: float
    #: Stop adding rows once the claim holds this many bytes.
    size: int = 4 * 2**20
    #: The claim counts against a rate limit for the limit's period plus these seconds, within
    #: which the caller starts its messages or gives them back.
    slack: float = 0.05
    #: Stored as the declared layer if the backend has none, as after it lost its data.
    declared: Limits | None = None


class Piece(Struct, array_like=True, gc=False):
    """A claimed row. Its messages are always in order of rising seq."""

    seq: int
    count: int
    data: bytes
    history: bytes = b""


class Claim(Struct, array_like=True):
    """Messages of one queue under one lease."""

    token: str
    queue: str
    #: In the order to handle them.
    pieces: list[Piece]
    #: Handle each piece's messages from last to first.
    lifo: bool = False
    #: It counts against a rate limit.
    limited: bool = False


class Reply(Struct, array_like=True):
    """What an exchange returns."""

    #: The tokens of settlements that had no effect, because their claim is gone.
    lost: list[str] = []
    claim: Claim | None = None
    #: Seconds until a claim may find something without a wake-up coming first: 0 if more is ready,
    #: or the time until a delay, pause or rate limit ends. Only meaningful after a `Want`.
    retry_in: float = inf


class Stats(Struct, kw_only=True):
    """A queue at one moment. A delayed message that is due counts as ready."""

    ready: int = 0
    delayed: int = 0
    blocked: int = 0
    claimed: int = 0
    failed: int = 0
    #: Seconds that the oldest ready message has waited, or 0 if none is ready.
    oldest_age: float = 0.0
    paused: bool = False
    #: Seconds until the pause ends by itself, if it does.
    resumes_in: float | None = None
    declared: Limits = Limits()
    override: Limits = Limits()
    #: Counters that only grow: messages stored, messages acked, messages settled as `started`,
    #: and the seconds that handlers spent on those.
    sent: int = 0
    done: int = 0
    runs: int = 0
    busy: float = 0.0

    @property
    def limits(self) -> Limits:
        """The settings in force."""
        return in_force(self.declared, self.override)


def in_force(declared: Limits, override: Limits) -> Limits:
    """Lay an operator's settings over the declared ones."""
    paced = declared if override.rate is None else override
    capped = declared if override.max_running is None else override
    return Limits(paced.rate, paced.period, capped.max_running, declared.lifo)
