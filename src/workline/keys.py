"""Turning the values of key fields into text, so that equal values are one key."""

from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum

from msgspec import Raw, Struct, structs

from workline.codec import encode

#: Starts the keys of signed messages, which an unsigned send can then neither take nor replace.
SIGNED = "signed:"
_LONGEST = 200
#: From here on, a number may be written with an exponent.
_HUGE = 10**_LONGEST


def key_text(values: Iterable[object]) -> str:
    """Return the values as canonical JSON separated by commas, or a digest of that if it's long."""
    parts = [
        b"%d" % value if type(value) is int and abs(value) < _HUGE else encode(_canonical(value))
        for value in values
    ]
    text = b",".join(parts)
    if len(text) > _LONGEST:
        from hashlib import sha256

        return f"sha256:{sha256(text).hexdigest()}"
    return text.decode()


def _canonical(value: object) -> object:
    if type(value) is str:
        return value
    if isinstance(value, Enum):
        return _canonical(value.value)
    if isinstance(value, int | float | Decimal):
        return _number(Decimal(value))
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return value.astimezone(UTC)
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, set | frozenset):
        return [Raw(text) for text in sorted(encode(_canonical(item)) for item in value)]
    if isinstance(value, dict):
        return _canonical({key_text(pair) for pair in value.items()})
    if isinstance(value, Struct):
        return _canonical(structs.astuple(value))
    if fields := getattr(value, "__dataclass_fields__", getattr(type(value), "model_fields", ())):
        return _canonical([getattr(value, name) for name in fields])
    return value


def _number(number: Decimal) -> object:
    sign, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        return str(number)
    # Not `normalize()`, which rounds to the context's precision.
    significant = "".join(map(str, digits)).rstrip("0")
    exponent += len(digits) - len(significant)
    shortest = Decimal(f"{'-' * sign}{significant}e{exponent}" if significant else 0)
    return Raw(format(shortest, "f" if abs(exponent) < _LONGEST else "e"))
