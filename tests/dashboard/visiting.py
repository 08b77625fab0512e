"""A client that calls an ASGI app as a browser would, and messages for it to find."""

import asyncio
import html
import re

import httpx
from msgspec import json

from workline import envelope
from workline.drivers.records import Entry
from workline.history import History

TOKEN = "a-token-of-some-length"


class Visitor:
    def __init__(self, asgi, origin="http://localhost", address="127.0.0.1"):
        self._transport = httpx.ASGITransport(asgi, client=(address, 50000))
        self._origin = origin
        self.cookies = httpx.Cookies()

    def request(self, method, path, **options):
        async def send():
            async with httpx.AsyncClient(
                transport=self._transport,
                base_url=self._origin,
                cookies=self.cookies,
                headers={"Accept": "text/html"},
            ) as client:
                response = await client.request(method, path, **options)
                self.cookies = client.cookies
                return response

        return asyncio.run(send())

    def get(self, path, **headers):
        return self.request("GET", path, headers=_named(headers))

    def post(self, path, data=None, follow=True, **headers):
        headers = _named({"origin": self._origin, **headers})
        return self.request("POST", path, data=data, headers=headers, follow_redirects=follow)

    def read(self, path):
        response = self.get(path)
        assert response.status_code == 200, response.text
        return words(response)


def _named(headers):
    return {name.replace("_", "-"): value for name, value in headers.items() if value is not None}


def words(response):
    """A page's text, without its tags."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def addresses(response, start=""):
    """Where a page's links and forms lead, in order."""
    found = map(html.unescape, re.findall(r'(?:href|src|action)="([^"]*)"', response.text))
    return [each for each in found if each.startswith(start)]


def store_failed(app, queue, errors, body="{}", traceback="", name="Receipt"):
    """Store a failed message for each error, and return their ids."""
    ids, entries = envelope.new_ids(len(errors)), []
    for each, error in zip(ids, errors, strict=True):
        data = f'[1,"{each}",{json.encode(name).decode()},{body}]'.encode()
        history = History(attempts=1, error=error, traceback=traceback, error_at=app.driver.now())
        entries.append(Entry(queue, data, id=each, history=json.encode(history), failed=True))
    app.driver.put(entries)
    return ids
