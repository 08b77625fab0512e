"""`workline dashboard`."""

import os
import socket
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workline.cli.options import Namespace, Url, connect
from workline.errors import UsageError
from workline.extras import needing
from workline.loading import load_app

_TOKEN = "WORKLINE_DASHBOARD_TOKEN"


def dashboard(
    target: Annotated[
        str | None,
        Argument(metavar="[MODULE:APP]", help="In place of --url. It adds the schedules' timing."),
    ] = None,
    host: Annotated[str, Option(help="Anything but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8765,
    token_file: Annotated[
        Path | None, Option(help=f"Holds the token to sign in with. Default: ${_TOKEN}.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name that it is reached by; repeat it.")
    ] = None,
    read_only: Annotated[bool, Option("--read-only", help="Allow no changes.")] = False,
    url: Url = None,
    namespace: Namespace = None,
) -> None:
    """Serve the web dashboard, and Prometheus metrics at /metrics."""
    with needing("dashboard", "The dashboard"):
        import uvicorn

        from workline.dashboard import Dashboard
        from workline.dashboard.guard import is_loopback

    if target and (url or namespace):
        raise UsageError("An app has its own URL and namespace. Give MODULE:APP or those options.")
    token, names = _read_token(token_file), allow_host or []
    if token is None and (names or not is_loopback(host)):
        raise UsageError(
            f"On {(names or [host])[0]!r} others could reach the dashboard, so it needs a token. "
            f"Set {_TOKEN}, or give --token-file."
        )
    hosts = [*names, *[host] * (bool(host) and ":" not in host)]
    with closing(load_app(target)) if target else connect(url, namespace) as app:
        site = Dashboard(app, token=token, local=token is None, hosts=hosts, read_only=read_only)
        # No access log: a link that someone has made may hold the token.
        config = uvicorn.Config(
            site,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=3,
        )
        with _listen(host, port) as listener, suppress(KeyboardInterrupt):
            address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            print(f"The dashboard of {app.driver.location} is at http://{address}/", flush=True)
            uvicorn.Server(config).run([listener])


def _read_token(path: Path | None) -> str | None:
    if path is None:
        return os.environ.get(_TOKEN) or None
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        # Not the path: someone may have given the token itself.
        cause = error.strerror if isinstance(error, OSError) else "It isn't UTF-8"
        raise UsageError(f"Can't read --token-file: {cause}. Name a file with the token.") from None


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        number = error.errno or 0  # The text of the error would repeat the address.
        cause = os.strerror(number) if number > 0 else "The name is unknown"
        raise UsageError(
            f"Can't listen on {host}:{port}: {cause}. Give another --host or --port."
        ) from None
