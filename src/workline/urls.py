"""Backend URLs, made safe to show."""

import re

# Greedy up to the last "@", so a password with an unescaped "/", "#" or "@" is hidden whole.
_USERINFO = re.compile(r"^(?:\s*[\w+.-]+:/+[^:/]*:|(?!\s*[\w+.-]+:/))(.*)@", re.DOTALL)
_OPTION = re.compile(r"(?:password|secret|token)\s*=([^&]*)", re.IGNORECASE)
_LONE_USERINFO = re.compile(r"^\s*(?:rediss?|unix)[\w+]*://([^:/][^:]*)@", re.IGNORECASE)


def redact(url: str) -> str:
    """Replace any password in a URL by `***`, even if the URL is malformed."""
    # All are found before any is replaced, since one kind of password may look like another.
    patterns = (_USERINFO, _OPTION, _LONE_USERINFO)
    spans = sorted(match.span(1) for pattern in patterns for match in pattern.finditer(url))
    shown, hidden_to = "", -1
    for start, end in spans:
        if start > hidden_to:
            shown += f"{url[max(hidden_to, 0) : start]}***"
        hidden_to = max(hidden_to, end)
    return shown + url[max(hidden_to, 0) :]
