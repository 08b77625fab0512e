"""A memory that doesn't grow."""

from typing import Generic, TypeVar

T = TypeVar("T")

_SIZE = 2048


class Recent(Generic[T]):
    """Keeps at least the last 2,048 values that were set. Threads share it without a lock."""

    def __init__(self) -> None:
        self._new: dict[str, T] = {}
        self._old: dict[str, T] = {}

    def get(self, name: str) -> T | None:
        """The value, unless it has been forgotten."""
        value = self._new.get(name)
        return self._old.get(name) if value is None else value

    def set(self, name: str, value: T) -> None:
        """Keep a value."""
        if len(new := self._new) >= _SIZE:
            self._old, self._new = new, {}
        self._new[name] = value
