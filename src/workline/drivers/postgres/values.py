"""Values on their way to and from the server.

Its text can't hold NUL, so "\\0" travels and is stored as "\\1" "0", and "\\1" as "\\1" "1".
"""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import json
from psycopg import adapt, postgres, pq
from psycopg.types import bool as booleans
from psycopg.types import numeric, string

_TEXT, _BINARY = pq.Format.TEXT, pq.Format.BINARY
_JSON_ESCAPE = re.compile(rb"\\(?:\\|u000([01]))")


class Literal(bytes):
    """A value in the server's own notation, whose type the statement decides."""


def packed(value: object) -> Literal:
    """A value as JSON."""
    text = json.encode(value)
    if b"\\u000" in text:
        text = _JSON_ESCAPE.sub(lambda found: b"\\u0001" + found[1] if found[1] else found[0], text)
    return Literal(text)


def array(values: Iterable[object]) -> Literal:
    """Numbers, booleans or strings as an array."""
    listed: list[Any] = list(values)
    if listed and isinstance(listed[0], str):
        quoted = [_escape(text).replace("\\", "\\\\").replace('"', '\\"') for text in listed]
        return Literal(b'{"%s"}' % '","'.join(quoted).encode())
    return Literal(b"{%s}" % json.encode(listed)[1:-1])


def parameter(value: object) -> tuple[bytes, int]:
    """A statement's value, and its format."""
    if isinstance(value, bytes):
        return value, _TEXT if type(value) is Literal else _BINARY
    return (_escape(value) if isinstance(value, str) else repr(value)).encode(), _TEXT


def unescape(text: str) -> str:
    """The string that was stored as this text."""
    return re.sub("\1([01])", lambda found: chr(int(found[1])), text) if "\1" in text else text


def _escape(text: str) -> str:
    return text.replace("\1", "\1" + "1").replace("\0", "\1" + "0")


def unescape_rows(rows: list[Any]) -> list[Any]:
    """Like `unescape`, for all the text in a result. Nearly always, none of it needs that."""
    columns = zip(*rows, strict=True)
    if not any("\1" in "".join(column) for column in columns if isinstance(column[0], str)):
        return rows
    return [tuple(unescape(v) if isinstance(v, str) else v for v in row) for row in rows]


def _adapters() -> adapt.AdaptersMap:
    # Not psycopg's global ones, which an application may have changed.
    adapters = adapt.AdaptersMap(types=postgres.types)
    for module in (booleans, numeric, string):
        module.register_default_adapters(adapters)
    return adapters


ADAPTERS = _adapters()
