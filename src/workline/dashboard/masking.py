"""Hiding the passwords that an application's errors and messages may hold."""

import re

from workline.urls import redact

_URL = re.compile(r"\b[a-z][\w+]{0,30}://\S+", re.IGNORECASE)
#: As in `password=x`, `"api_key": "x"` and `'Authorization': 'x'`.
_SECRET = re.compile(
    r"""((?:pass(?:word|wd|phrase)|secret(?:[_-]?key)?|token|api[_-]?key|authorization)
    (?:=|["']:\s*))("(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|[^\s&,)]+)""",
    re.IGNORECASE | re.VERBOSE,
)
#: No password is this long.
_MARGIN = 4000


def masked(text: str, length: int = 20_000) -> str:
    """Hide passwords, and only then cut to a length: half of one is not known for what it is."""
    shown = _URL.sub(lambda url: redact(url[0]), text[: length + _MARGIN])
    shown = _SECRET.sub(_hidden, shown)
    return shown if max(len(shown), len(text) - _MARGIN) <= length else f"{shown[:length]}…"


def _hidden(secret: re.Match[str]) -> str:
    quote = secret[2][0] if secret[2][0] in "\"'" else ""
    return f"{secret[1]}{quote}***{quote}"
