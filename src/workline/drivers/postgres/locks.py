"""Advisory locks, taken so that they can't deadlock.

A transaction waits for locks only at its start, while it holds nothing, and in one order. Later
it only tries. If that fails it starts again, and then waits for all that it has asked for so far.
"""

from collections import defaultdict
from collections.abc import Iterable
from hashlib import blake2b

from workline.drivers.postgres.values import Literal, array

#: Past this many names their whole scope is locked, as the server has room for few locks.
_MOST_NAMES = 16


class Contended(Exception):
    """Another transaction has a lock that this one needs."""


class Locks:
    """The locks that one call has asked for, through all its attempts."""

    def __init__(self, schema: str) -> None:
        self._schema = schema
        self._names: dict[str, set[str]] = defaultdict(set)

    def __bool__(self) -> bool:
        return bool(self._names)

    def add(self, scope: str, names: Iterable[str]) -> bool:
        """Ask for some names, and return whether that takes a new lock."""
        known = self._names[scope]
        if (before := len(known)) <= _MOST_NAMES:
            known.update(names)
        return len(known) > before

    def arrays(self) -> tuple[Literal, Literal]:
        """The numbers of all the locks in order, and for each whether it is exclusive."""
        locks = {}
        for scope, names in self._names.items():
            whole = len(names) > _MOST_NAMES
            locks[self._number(scope)] = whole
            if not whole:
                locks |= {self._number(scope, name): True for name in names}
        numbers = sorted(locks)
        return array(numbers), array(locks[number] for number in numbers)

    def _number(self, *path: str) -> int:
        digest = blake2b("\n".join((self._schema, *path)).encode(), digest_size=8).digest()
        return int.from_bytes(digest, signed=True)
