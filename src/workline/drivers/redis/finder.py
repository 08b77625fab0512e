"""Finding the primary that holds a root's keys."""

import re
from collections.abc import Collection
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from redis.backoff import NoBackoff
from redis.retry import Retry

from workline.drivers.redis.address import Address
from workline.errors import UsageError
from workline.urls import redact

#: How long discovery waits for one node before it asks the next.
_NODE_TIMEOUT = 0.5
_HOST = re.compile(r"(?:\[([\da-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?")

Node = tuple[str, int]


class Finder:
    """For a server that stays where it is. Sentinel and Cluster have their own."""

    #: Whether another server may take over.
    roams = False

    def __init__(self, address: Address) -> None:
        self.location = address.location
        self._address = address

    def primary(self, root: bytes, deadline: float) -> Address:
        """Where to send a root's scripts. Each server has one `Address` object."""
        return self._address

    def doubt(self, root: bytes) -> None:
        """Look for the root's primary afresh next time."""

    def vouches(
        self, root: bytes, address: Address, former: list[Node] | None, deadline: float
    ) -> bool:
        """Whether a primary with no replicas is merely alone, and not left behind by a failover.

        `former` are the replicas that it had when this connection last asked, if it has.
        """
        return True


class Seeds:
    """A URL that lists several hosts, and has options of ours beside redis-py's."""

    def __init__(self, url: str, port: int, ours: Collection[str], form: str) -> None:
        self.location = redact(url)
        self.invalid = UsageError(
            f"{self.location} is not a valid URL. Write {form}, with percent-encoded passwords."
        )
        scheme, _, rest = url.partition("://")
        authority, tail = re.findall(r"([^/?]*)(.*)", rest, re.DOTALL)[0]
        login, at, hosts = authority.rpartition("@")
        found = [_HOST.fullmatch(host) for host in hosts.split(",")]
        self.nodes: list[Node] = [(m[1] or m[2], int(m[3] or port)) for m in found if m]
        parts = urlsplit(f"//host{tail}")
        valid = [node for node in self.nodes if 0 < node[1] < 2**16]
        if len(valid) < len(found) or parts.fragment or "@" in parts.path:
            raise self.invalid
        try:
            options = dict(parse_qsl(parts.query, keep_blank_values=True, strict_parsing=True))
        except ValueError:
            raise self.invalid from None
        self.path = [part for part in parts.path.split("/") if part]
        self.ours = {name: options.pop(name) for name in ours if name in options}
        self._start = f"{scheme.partition('+')[0]}://{login}{at}"
        self._query = f"?{urlencode(options)}" if options else ""
        self._addresses: dict[Node, Address] = {}
        self.database = ""

    def address(self, node: Node) -> Address:
        """A server's address, with the URL's login and options."""
        if known := self._addresses.get(node):
            return known
        host = f"[{node[0]}]" if ":" in node[0] else node[0]
        try:
            address = Address(f"{self._start}{host}:{node[1]}{self.database}{self._query}")
        except UsageError:
            raise self.invalid from None
        return self._addresses.setdefault(node, address)

    def client_options(self) -> dict[str, Any]:
        """The URL's login and options, for a redis-py client that is to ask once, briefly."""
        options = self.address(self.nodes[0]).client_options()
        timeouts = dict.fromkeys(["socket_timeout", "socket_connect_timeout"], _NODE_TIMEOUT)
        return {**options, **timeouts, "retry": Retry(NoBackoff(), 0), "protocol": 2}
