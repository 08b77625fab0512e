"""The workload. Every message has a number that no other send uses, even after a failed send."""

from workline import Message

PRODUCERS = 2
#: How many keys each producer has for each keyed type.
KEYS = 8
#: The starts a second on the queue "paced", and the messages at once on the queue "capped".
RATE = 50
MAX_RUNNING = 3
TICK = 0.25
DELAY = 0.4
#: The attempt on which a `Flaky` succeeds.
LUCKY_ATTEMPT = 3
GROUP_SIZE = 6


class Plain(Message):
    number: int


class Later(Plain):
    """Sent with a delay."""


class Flaky(Plain):
    """Raises until its lucky attempt."""


class Slow(Plain, queue="flow"):
    """Runs for longer than the lease."""


class Parent(Plain, queue="flow"):
    """Sends a `Child` of its own number as a follow-up."""


class Child(Plain):
    pass


class Member(Plain, queue="flow"):
    pass


class Then(Plain):
    """Waits for the members with the next `GROUP_SIZE` numbers."""


class Asked(Plain, queue="flow", keep_result=24 * 3600):
    """Returns a value that tells its runs apart."""


class Paced(Plain, queue="paced"):
    pass


class Capped(Plain, queue="capped"):
    pass


class Tick(Plain, queue="ticks"):
    """Sent by the schedule. In the ledger, its number is its tick in milliseconds."""


class Keyed(Plain, queue="keyed"):
    key: str


class Step(Keyed, ordered_by="key"):
    pass


class Latest(Keyed, latest_by="key"):
    pass


class Once(Keyed, unique_by="key"):
    pass


#: Each type, with the features that a backend must have for it.
NEEDS = {
    Plain: [],
    Later: [],
    Flaky: [],
    Slow: [],
    Parent: [],
    Child: [],
    Member: ["send_group"],
    Then: ["send_group"],
    Asked: ["keep_result"],
    Paced: ["rate"],
    Capped: ["max_running"],
    Tick: ["schedule"],
    Step: ["ordered_by"],
    Latest: ["latest_by"],
    Once: ["unique_by"],
}
TYPES = list(NEEDS)


def types_of(plan):
    """The types that a run uses."""
    return [cls for cls in TYPES if cls.__name__ in plan.types]


def first_number(slot, generation):
    """Where a producer's numbers begin: above all those of the ones that it replaces."""
    return (generation * PRODUCERS + slot) * 10**9


def key_of(cls, number):
    """A key belongs to one producer at a time, so its numbers rise in the order sent."""
    return f"{cls.__name__}-{number // 10**9 % PRODUCERS}-{number % KEYS}"


def make(cls, number):
    """The message of this type and number."""
    return cls(number, key_of(cls, number)) if issubclass(cls, Keyed) else cls(number)
