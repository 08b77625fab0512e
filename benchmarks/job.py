"""The description of one piece of work, which the harness hands to a contender's process.

Peers import this module in their own environments, so it uses the standard library alone.
"""

import json
from dataclasses import asdict, dataclass
from urllib.parse import urlsplit

VARIABLE = "BENCHMARK_JOB"
#: Messages in one call of a contender's `send_many`.
CHUNK = 1000
#: Messages in one claim of a bare loop, and in one call of the plain `Queue`.
BATCH = 500

#: The fields of a message: an order id and an e-mail address.
Order = tuple[int, str]


@dataclass(frozen=True)
class Job:
    """Who does what, where. The defaults are the plain case, and a suite varies one of them."""

    contender: str
    backend: str
    count: int
    #: The adapter's function that sends, and from how many threads or tasks at once.
    way: str = "send_many"
    senders: int = 1
    #: plain, async, batch or isolated.
    handler: str = "plain"
    concurrency: int = 0
    #: What the handler spends its time on: nothing, or one of `workloads.WORKLOADS`.
    workload: str = ""
    feature: str = ""
    #: Bytes added to each message.
    padding: int = 0
    queues: int = 1
    #: Messages that lie in the backend beside those that are timed, and their state.
    ballast: int = 0
    ballast_state: str = ""
    #: Report every handler call, not only the first and the last.
    trace: bool = False
    #: How long a paced or idle measurement lasts.
    seconds: float = 0
    url: str = ""

    @property
    def path(self) -> str:
        """The database file, on SQLite."""
        return self.url.removeprefix("sqlite:///")

    @property
    def address(self) -> tuple[str, int]:
        """The server's host and port."""
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or 0

    def environment(self) -> dict[str, str]:
        """The variable from which `meter.JOB` is read."""
        return {VARIABLE: json.dumps(asdict(self))}
