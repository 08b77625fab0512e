"""Backend URLs, made safe to show."""

import re

# Greedy up to the last "@", so a password with an unescaped "/", "#" or "@" is hidden whole.
_USERINFO = re.compile(r"^(\s*[\w+.-]+:/+[^:/@]*:|(?![\w+.-]+:/)).*@", re.DOTALL)
_OPTION = re.compile(r"((?:password|secret|token)\s*=)[^&]*", re.IGNORECASE)
_LONE_USERINFO = re.compile(r"^((?:rediss?|unix)[\w+]*://)[^:/]*@", re.IGNORECASE)


def redact(url: str) -> str:
    """Replace any password in a URL by `***`, even if the URL is malformed."""
    url = _OPTION.sub(r"\1***", url)
    return _LONE_USERINFO.sub(r"\1***@", _USERINFO.sub(r"\1***@", url))
