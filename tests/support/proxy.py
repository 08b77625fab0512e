"""A network between a client and a loopback server, which fails when told to."""

import socket
import threading
from contextlib import suppress

from tests.support.servers import HOST


class Proxy:
    """Forwards TCP connections to a `Server`. Clients use `url`. Call `close`, or use `with`.

    TCP never delivers a stream with a hole in it, so a connection that lost bytes carries no more.
    """

    def __init__(self, server):
        self._target = server.port
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self.url = server.url.replace(f"{HOST}:{server.port}", f"{HOST}:{self.port}")
        #: How many requests and replies it has dropped.
        self.dropped = 0
        self._lock = threading.Lock()
        self._links = set()
        self._faults = []
        self._flowing = threading.Event()
        self._flowing.set()
        self._closed = False
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def drop_request(self, containing=b"", *, cut=True):
        """Lose the next request with these bytes in it, so that the server never acts on it.

        Its connection is then cut, or else left open and silent.
        """
        with self._lock:
            self._faults.append(("request", containing, cut))

    def drop_reply(self, containing=b"", *, cut=True):
        """Let the next request with these bytes in it through, and lose the server's reply."""
        with self._lock:
            self._faults.append(("reply", containing, cut))

    def go_silent(self):
        """Hold back all traffic, on old and new connections, until `heal`."""
        self._flowing.clear()

    def heal(self):
        """Let traffic flow again, and forget the drops that have not happened yet."""
        with self._lock:
            self._faults.clear()
        self._flowing.set()

    def cut(self):
        """Close every open connection. New ones are still accepted."""
        with self._lock:
            links = list(self._links)
        for link in links:
            link.cut()

    def close(self):
        """Cut every connection and stop listening."""
        if not self._closed:
            self._closed = True
            # Closing a socket doesn't wake a thread in accept() everywhere; a connection does.
            socket.create_connection((HOST, self.port)).close()
            self._acceptor.join()
            self._listener.close()
            self.cut()
            self.heal()

    def _accept(self):
        while not self._closed:
            client, _ = self._listener.accept()
            try:
                link = _Link(client, socket.create_connection((HOST, self._target)))
            except OSError:
                client.close()
                continue
            with self._lock:
                self._links.add(link)
            threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, link):
        replies = threading.Thread(
            target=self._pump, args=(link, link.server, link.client), daemon=True
        )
        replies.start()
        self._pump(link, link.client, link.server)
        replies.join()
        with self._lock:
            self._links.discard(link)
        link.client.close()
        link.server.close()

    def _pump(self, link, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                self._flowing.wait()
                if self._passes(link, "request" if source is link.client else "reply", data):
                    sink.sendall(data)
        self._flowing.wait()
        link.cut()

    def _passes(self, link, direction, data):
        with self._lock:
            if link.broken:
                return False
            if direction == "request" and not link.fault:
                link.fault = next((fault for fault in self._faults if fault[1] in data), None)
                if link.fault:
                    self._faults.remove(link.fault)
            if not link.fault or link.fault[0] != direction:
                return True
            link.broken = True
            self.dropped += 1
        if link.fault[2]:
            link.cut()
        return False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class _Link:
    """The two halves of one connection, and the fault that is coming to it."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        self.fault = None
        self.broken = False
        for half in (client, server):
            half.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def cut(self):
        for half in (self.client, self.server):
            with suppress(OSError):
                half.shutdown(socket.SHUT_RDWR)
