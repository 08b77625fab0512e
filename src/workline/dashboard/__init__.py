"""The web dashboard, as an ASGI app. `workline dashboard` serves it, or you can mount it."""

from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

from workline.app import App
from workline.errors import UsageError
from workline.extras import needing

if TYPE_CHECKING:
    from starlette.requests import Request

__all__ = ["Dashboard"]

_Event = MutableMapping[str, Any]


class Dashboard:
    """An ASGI app that shows and steers the queues of an `App`, or of a URL and a namespace.

    Say who may use it, in one of three ways:

    - `token`: those who sign in with it, or send it as `Authorization: Bearer`.
    - `authorize`: those for whose Starlette request this function, plain or async, returns True.
    - `local=True`: anyone who connects from this machine. Never use it behind a proxy.

    It answers to `localhost`, to IP addresses, and to the names in `hosts`. With `read_only`, it
    changes nothing. Making one opens no connection.
    """

    def __init__(
        self,
        source: App | str | Sequence[str] | None = None,
        *,
        namespace: str | None = None,
        token: str | None = None,
        authorize: "Callable[[Request], bool | Awaitable[bool]] | None" = None,
        local: bool = False,
        hosts: Sequence[str] = (),
        read_only: bool = False,
    ) -> None:
        with needing("dashboard", "The dashboard"):
            from workline.dashboard.guard import Guard
            from workline.dashboard.site import Site

        if isinstance(source, App) and namespace not in (None, source.namespace):
            raise UsageError(f"The app has the namespace {source.namespace}. Leave out namespace=.")
        guard = Guard(token, authorize, local, hosts)
        app = source if isinstance(source, App) else App(source, namespace=namespace)
        self._router = Site(app, guard, read_only).router

    async def __call__(
        self,
        scope: _Event,
        receive: Callable[[], Awaitable[_Event]],
        send: Callable[[_Event], Awaitable[None]],
    ) -> None:
        """Answer an ASGI connection."""
        await self._router(scope, receive, send)
