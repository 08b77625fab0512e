"""What the bare loops share. They encode, claim, decode and ack, and have no features."""

from collections.abc import Iterable

import msgspec

from benchmarks.job import Order
from benchmarks.meter import handled


class Receipt(msgspec.Struct):
    order_id: int
    email: str


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Receipt).decode


def encode(order_id: int, email: str) -> bytes:
    return _encode(Receipt(order_id, email))


def encode_all(orders: list[Order]) -> list[bytes]:
    return [_encode(Receipt(*order)) for order in orders]


def handle_all(bodies: Iterable[bytes]) -> None:
    for body in bodies:
        handled(_decode(body).order_id)
