"""The worker's small HTTP server, for probes and metrics."""

import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from workline.errors import UsageError
from workline.metrics import CONTENT_TYPE

#: Gives a status and a plain text.
Page = Callable[[], tuple[HTTPStatus, str]]


def probe(check: Callable[[], str | None]) -> Page:
    """Make a page of a check that returns what is wrong, if anything."""

    def page() -> tuple[HTTPStatus, str]:
        problem = check()
        return (
            (HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n") if problem else (HTTPStatus.OK, "ok\n")
        )

    return page


def serve(host: str, port: int, pages: Mapping[str, Page]) -> int:
    """Serve pages by path in the background, and return the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            page = pages.get(self.path.partition("?")[0])
            status, text = page() if page else (HTTPStatus.NOT_FOUND, f"Try {', '.join(pages)}\n")
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.send_header("Content-Length", str(len(body := text.encode())))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_: object) -> None:
            pass

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, *_: object) -> None:
            pass  # A prober that hangs up early is no news.

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise UsageError(
            f"Can't listen on {host}:{port}: {error.strerror}. Give --http another address."
        ) from None
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()
    return int(server.server_address[1])
