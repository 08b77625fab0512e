"""Lending links to the calls that reserve nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from workline.drivers.beanstalkd.address import Address
from workline.drivers.beanstalkd.link import Link, deadline_from_now


class Pool:
    """One process's connections that hold no job between calls."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: list[Link] = []

    @contextmanager
    def borrow(self) -> Iterator[Link]:
        """Lend a connection for one call. If that raises, what it has reserved is let go."""
        link = self._take(deadline_from_now())
        try:
            yield link
        except BaseException:
            link.close()
            raise
        self._idle.append(link)

    def close(self) -> None:
        """Close the connections that are not lent out."""
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _take(self, deadline: float) -> Link:
        with suppress(IndexError):
            while True:
                if (link := self._idle.pop()).alive():
                    link.deadline = deadline
                    return link
        return Link(self._address, deadline)
