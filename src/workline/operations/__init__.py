"""What an operator does to a backlog, for the command line and the dashboard.

Nothing here prints or asks. Long work takes a `Progress`, and holds a page of rows at a time.
"""

from collections.abc import Callable

#: Is told how much of a piece of work is done, and how much there is in all.
Progress = Callable[[int, int], object]


def unwatched(done: int, total: int) -> None:
    """The `Progress` of work that nobody watches."""
