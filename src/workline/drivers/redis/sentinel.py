"""Following a primary that Redis Sentinel watches over."""

from collections.abc import Iterator, Sequence
from time import monotonic
from typing import Any
from urllib.parse import unquote

import redis

from workline.drivers.redis.address import Address
from workline.drivers.redis.finder import Finder, Node, Seeds
from workline.errors import BackendError, Unavailable

_FORM = "redis+sentinel://USER:PASSWORD@HOST:PORT,HOST:PORT/SERVICE/DB?sentinel_password=PASSWORD"
#: A sentinel that has timed out is passed over for this long, while others answer.
_REST = 10.0


class SentinelFinder(Finder):
    """Asks the sentinels. The URL's login is the server's, and theirs is in its options."""

    roams = True

    def __init__(self, url: str) -> None:
        self._seeds = seeds = Seeds(url, 26379, ["sentinel_username", "sentinel_password"], _FORM)
        if len(seeds.path) not in (1, 2):
            raise seeds.invalid
        self.location = seeds.location
        self._service = unquote(seeds.path[0])
        seeds.database = "".join(f"/{number}" for number in seeds.path[1:])
        login = {name: seeds.ours.get(f"sentinel_{name}") for name in ("username", "password")}
        self._options = {**seeds.client_options(), **login}
        self._found: Address | None = None
        self._resting: dict[Node, float] = {}

    def primary(self, root: bytes, deadline: float) -> Address:
        if found := self._found:
            return found
        # A sentinel that was cut off still names the old primary, with an older epoch.
        newest = max(self._views(deadline), key=lambda view: view["config-epoch"])
        self._found = found = self._address_in(newest)
        return found

    def doubt(self, root: bytes) -> None:
        self._found = None

    def vouches(
        self, root: bytes, address: Address, former: list[Node] | None, deadline: float
    ) -> bool:
        try:
            views = list(self._views(deadline))
        except Unavailable:
            return False
        epoch = max(view["config-epoch"] for view in views)
        return all(
            self._address_in(view) is address and "failover_in_progress" not in view["flags"]
            for view in views
            if view["config-epoch"] == epoch
        )

    def _address_in(self, view: dict[str, Any]) -> Address:
        return self._seeds.address((view["ip"], view["port"]))

    def _views(self, deadline: float) -> Iterator[dict[str, Any]]:
        """What each sentinel that answers knows of the service. Raises if none does."""
        answered, errors = False, []
        for node in sorted(self._seeds.nodes, key=lambda node: self._resting.get(node, 0.0)):
            if monotonic() > deadline or (answered and monotonic() < self._resting.get(node, 0.0)):
                break
            try:
                with redis.Sentinel([node], sentinel_kwargs=self._options) as client:
                    view = client.sentinels[0].sentinel_master(self._service)
            except (redis.RedisError, UnicodeError) as error:
                errors.append(error)
                if isinstance(error, redis.TimeoutError):
                    self._resting[node] = monotonic() + _REST
            else:
                answered = True
                yield view
        if not answered:
            raise self._explain(errors)

    def _explain(self, errors: Sequence[Exception]) -> BackendError:
        if any(isinstance(error, redis.AuthenticationError) for error in errors):
            return BackendError(
                f"The sentinels at {self.location} refused the login. Give theirs in the URL, as "
                "?sentinel_username=USER&sentinel_password=PASSWORD."
            )
        if refusals := [error for error in errors if isinstance(error, redis.ResponseError)]:
            reason = str(refusals[0]).partition(", with args")[0].rstrip(". ")
            return BackendError(
                f"The sentinels at {self.location} don't give the service {self._service!r}: "
                f"{reason}. Check its name, and that the hosts are sentinels."
            )
        reason = str(errors[0]).rstrip(". ") if errors else "no time was left"
        return Unavailable(
            f"No sentinel at {self.location} answers: {reason}. Check the URL and the sentinels."
        )
