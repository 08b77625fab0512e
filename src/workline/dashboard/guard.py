"""Who may see the dashboard, and who may change things through it."""

import hmac
import inspect
import time
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from workline.errors import UsageError

COOKIE = "workline_dashboard"
#: How long signing in lasts.
SESSION_SECONDS = 7 * 86400
_SHORTEST_TOKEN = 16
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


class Guard:
    """Its checks raise `HTTPException`. The arguments are those of `Dashboard`."""

    def __init__(
        self,
        token: str | None,
        authorize: Callable[[Request], bool | Awaitable[bool]] | None,
        local: bool,
        hosts: Sequence[str],
    ) -> None:
        if (token is not None) + (authorize is not None) + local != 1:
            raise UsageError(
                "Say who may use the dashboard: give exactly one of token=, authorize= and "
                "local=True."
            )
        if token is not None and len(token.strip()) < _SHORTEST_TOKEN:
            raise UsageError(
                f"The dashboard's token has under {_SHORTEST_TOKEN} characters. "
                "Make one with `openssl rand -hex 16`."
            )
        self._token = (token or "").strip().encode(errors="replace")
        self._authorize = authorize
        self._hosts = {"localhost"}
        for host in [hosts] if isinstance(hosts, str) else hosts:
            if not (name := _name_in(host)) or "*" in name:
                raise UsageError(f"{host!r} is not a host's name. Write it like ops.example.com.")
            self._hosts.add(name)

    @property
    def has_token(self) -> bool:
        """Whether people sign in."""
        return bool(self._token)

    def check_route(self, request: Request) -> None:
        """Refuse a request that another site may have had a browser make."""
        headers = request.headers
        host = headers.get("host", "")
        # A stranger's DNS can point their own name at us, but not an address.
        if (name := _name_in(host)) not in self._hosts and not _address(name):
            raise HTTPException(
                400,
                "The dashboard doesn't answer to this host name. "
                "List it with --allow-host, or in hosts=.",
            )
        if request.method == "POST":
            origin, site = headers.get("origin"), headers.get("sec-fetch-site")
            if site:
                ours = site == "same-origin"
            elif origin:
                ours = origin.lower() in (f"http://{host}".lower(), f"https://{host}".lower())
            else:  # A browser always says one or the other, so this is a script.
                ours = self._bears_token(request)
            if not ours:
                raise HTTPException(403, "That didn't come from the dashboard's own pages.")

    async def check_user(self, request: Request) -> None:
        """Refuse someone who may not use it. 401 means that signing in would help."""
        if self._token:
            if not (self._bears_token(request) or self._is_signed_in(request)):
                raise HTTPException(401, "Sign in, or send `Authorization: Bearer` and the token.")
        elif self._authorize:
            allowed = await run_in_threadpool(self._authorize, request)
            if (await allowed if inspect.isawaitable(allowed) else allowed) is not True:
                raise HTTPException(403, "You may not use this dashboard.")
        elif not _is_local(request):
            raise HTTPException(
                403, "Without a token, the dashboard serves only its own machine, and no proxy."
            )

    def is_token(self, text: str) -> bool:
        """Whether this is the token."""
        return self.has_token and hmac.compare_digest(text.strip().encode(), self._token)

    def session(self) -> str:
        """Make a cookie's value. It doesn't reveal the token, and ends when that is changed."""
        return self._seal(str(int(time.time()) + SESSION_SECONDS))

    def _seal(self, until: str) -> str:
        return f"{until}.{hmac.digest(self._token, f'session {until}'.encode(), 'sha256').hex()}"

    def _bears_token(self, request: Request) -> bool:
        scheme, _, text = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(text)

    def _is_signed_in(self, request: Request) -> bool:
        cookie = request.cookies.get(COOKIE, "")
        until = cookie.partition(".")[0]
        genuine = hmac.compare_digest(cookie.encode(), self._seal(until).encode())
        return genuine and int(until) > time.time()


def is_loopback(name: str) -> bool:
    """Whether a name or an address stands for this machine alone."""
    address = _address(name)
    return name == "localhost" or bool(address and address.is_loopback)


def _is_local(request: Request) -> bool:
    # Unless it is told otherwise, nginx adds no header, but speaks HTTP/1.0.
    proxied = request.scope["http_version"] == "1.0" or any(
        header in request.headers for header in _PROXY_HEADERS
    )
    return not proxied and request.client is not None and is_loopback(request.client.host)


def _name_in(host: str) -> str:
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return ""
    return parts.hostname or "" if parts.netloc == host and "@" not in host else ""


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(name)
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address
