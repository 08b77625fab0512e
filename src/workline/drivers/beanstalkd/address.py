"""Where a namespace lives on a server: its address, its tubes' names and its priorities."""

from math import ceil
from urllib.parse import parse_qsl, urlsplit

from workline import units
from workline.errors import Unsupported, UsageError
from workline.urls import redact

#: The largest priority, delay or time-to-run that the protocol has.
LARGEST = 2**32 - 1

_DEFAULT_NAMESPACE = "workline"


class Address:
    """A URL and a namespace, and what follows from them. It does no I/O."""

    def __init__(self, url: str, namespace: str) -> None:
        try:
            parts = urlsplit(url)
            self.server = parts.hostname or "localhost", parts.port or 11300
            well_formed = "@" not in url and not parts.fragment and parts.path in ("", "/")
        except ValueError:
            well_formed = False
        if not well_formed:
            raise UsageError(
                f"{redact(url)!r} is not a beanstalkd URL. Write beanstalkd://host:11300, "
                "with no user, password or path."
            )
        options = _options(parts.query)
        self.location = f"beanstalkd://{parts.netloc or 'localhost'}"
        self.namespace = namespace
        #: By queue, the name of the messages that its bare bodies are.
        self.bare: dict[str, str] = {}
        self.lease = 15.0
        self._prefix = "" if namespace == _DEFAULT_NAMESPACE else f"{namespace}/"
        self._ttr = options.get("ttr")
        self._base = options.get("priority", 2**16)

    def tube(self, queue: str) -> bytes:
        """The tube of a queue. The name is checked, since a refused `use` misdirects puts."""
        return (self._prefix + units.name(queue, "queue")).encode()

    def queue(self, tube: str) -> str | None:
        """The queue that a tube is, if it is one of this namespace's."""
        try:
            queue = units.name(tube.removeprefix(self._prefix), "queue")
        except UsageError:
            return None
        return queue if tube.startswith(self._prefix) else None

    def ttr(self, queue: str) -> int:
        """The time-to-run of new jobs: the app's lease, or what other clients are used to."""
        return self._ttr or (60 if queue in self.bare else whole_seconds(self.lease))

    def pri(self, priority: int) -> int:
        """The server's number for a priority. The one just before it is for its retries."""
        pri = self._base - 2 * priority
        if not 0 < pri <= LARGEST:
            raise Unsupported(
                f"priority={priority} is beyond what beanstalkd has. Choose from "
                f"{self.priority(LARGEST - 1):,} to {self.priority(1):,}."
            )
        return pri

    def priority(self, pri: int) -> int:
        """The priority that one of the server's numbers stands for."""
        return (self._base - pri) // 2


def whole_seconds(seconds: float) -> int:
    """Round a delay up, so that it never ends early."""
    return ceil(min(seconds, LARGEST))


def _options(query: str) -> dict[str, int]:
    options = {}
    for name, text in parse_qsl(query, keep_blank_values=True):
        if name not in ("ttr", "priority"):
            raise UsageError(
                f"A beanstalkd URL has no option {name!r:.40}. Choose from ttr and priority."
            )
        if not (text.isdecimal() and len(text) <= 10 and 1 <= int(text) <= LARGEST):
            raise UsageError(
                f"{name}= in the beanstalkd URL is {text!r:.40}. "
                f"Give a whole number from 1 to {LARGEST:,}."
            )
        options[name] = int(text)
    return options
