"""What an operator does to a backlog, for the command line and the dashboard.

Nothing here prints or asks. Long work takes an `OnProgress`, and holds a page of rows at a time.
"""

from collections.abc import Callable

#: Is told how much of a piece of work is done, and how much there is in all.
OnProgress = Callable[[int, int], object]


def unwatched(done: int, total: int) -> None:
    """The `OnProgress` of work that nobody watches."""
