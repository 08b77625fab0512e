"""The stored form of a message: one line of JSON, `[version, id, name, body, meta, signature]`.

docs/format.md describes it for producers in other languages. It never changes once it is sent.
"""

import os
import time
from collections.abc import Sequence
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Raw, Struct, json

from workline.errors import UsageError
from workline.system.forks import PerProcess

VERSION: Final = 1
MAX_BYTES: Final = 2**20

#: The name of a plain value, which has no type.
VALUE: Final = ""
#: Names that `read` gives to what no handler may see. No message class can have them.
UNREADABLE: Final = "<unreadable>"
NEWER: Final = "<newer format>"
BADLY_SIGNED: Final = "<badly signed>"


class Meta(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a send's options add to a message. Times are Unix seconds."""

    headers: dict[str, str] = {}
    expires_at: float | None = None
    scheduled_at: float | None = None
    group: str = ""
    #: On a group's `then`, how many members it has.
    members: int | None = None


class Envelope(Struct, array_like=True, gc=False):
    """A message with its body and meta still encoded."""

    version: Literal[1]
    id: Annotated[str, msgspec.Meta(min_length=1, max_length=100)]
    name: str
    body: Raw
    meta: Raw = Raw()
    signature: str = ""

    def read_meta(self) -> Meta:
        """Decode the meta. It raises `msgspec.DecodeError` if that has the wrong shape."""
        return _decode_meta(self.meta) if self.meta else Meta()

    @property
    def label(self) -> str:
        """Its type and id for a log line, with any control characters escaped."""
        text = f"{self.name[:200] or 'value'} {self.id}"
        return text if text.isprintable() else repr(text)


class Signer:
    """Signs with the first of some secrets, and accepts a signature by any of them."""

    def __init__(self, secrets: Sequence[str | bytes]) -> None:
        import hmac

        if not secrets or not all(isinstance(each, str | bytes) and each for each in secrets):
            raise UsageError("secret= is empty or isn't text. Give a long random string, or None.")
        self._equal = hmac.compare_digest
        self._macs = [hmac.new(_as_bytes(each), digestmod="sha256") for each in secrets]

    def sign(self, id: bytes, name: bytes, body: Any, meta: Any, secret: int = 0) -> bytes:
        """Return the signature, in hex, of an envelope's parts as they are stored."""
        mac = self._macs[secret].copy()
        mac.update(b"\n".join((id, name, body, meta)))
        return mac.hexdigest().encode()

    def accepts(self, envelope: Envelope) -> bool:
        """Whether one of the secrets signed this envelope."""
        id, name, given = envelope.id.encode(), envelope.name.encode(), envelope.signature.encode()
        for secret in range(len(self._macs)):
            if self._equal(self.sign(id, name, envelope.body, envelope.meta, secret), given):
                return True
        return False


def _as_bytes(secret: str | bytes) -> bytes:
    # One from the environment may hold bytes that aren't UTF-8.
    return secret.encode(errors="surrogateescape") if isinstance(secret, str) else secret


_decode_meta = json.Decoder(Meta).decode
_decoder = json.Decoder(Envelope)
_SERIALS = [f"{serial:03x}" for serial in range(4096)]
#: Drawn ahead, since each call to `urandom` hands the GIL to another sending thread. They serve
#: only within their millisecond, so that clones of a machine's snapshot don't share them.
_drawn: PerProcess[list[str]] = PerProcess(list)


def new_ids(count: int) -> list[str]:
    """Make up to 4,096 ids of 26 hex digits: the time in milliseconds, then random ones."""
    now, drawn = f"{time.time_ns() // 1_000_000:011x}", _drawn.get()
    try:
        unique = drawn.pop()
    except IndexError:
        unique = ""
    if not unique.startswith(now):
        unique, *drawn[:] = [now + digits for digits in os.urandom(128).hex(" ", 8).split()]
    if count == 1:
        return [unique[:26]]
    prefix = unique[:23]
    return [prefix + serial for serial in _SERIALS[:count]]


def write(
    ids: list[str], name: str, bodies: list[bytes], meta: bytes, signer: Signer | None
) -> list[bytes]:
    """Make the envelopes of messages that share a name and an encoded meta, which may be empty."""
    title = name.encode()
    pairs = zip(map(str.encode, ids), bodies, strict=True)
    if signer:
        meta = meta or b"{}"
        return [
            b'[1,"%b","%b",%b,%b,"%b"]'
            % (id, title, body, meta, signer.sign(id, title, body, meta))
            for id, body in pairs
        ]
    tail = b"," + meta.replace(b"%", b"%%") if meta else b""
    return list(map((b'[1,"%%b","%b",%%b%b]' % (title, tail)).__mod__, pairs))


def opening(id: str) -> bytes:
    """How the envelope with this id begins, for searching stored bytes."""
    return b"[%d,%b," % (VERSION, json.encode(id))


def read(data: bytes, count: int, signer: Signer | None = None) -> list[Envelope]:
    """Read a row of `count` envelopes. One that can't be trusted gets a stand-in name."""
    try:
        envelopes = _decoder.decode_lines(data) if count > 1 else [_decoder.decode(data)]
    except (ValueError, RecursionError):
        envelopes = []
    if len(envelopes) != count:
        envelopes = [_read_one(line) for line in data.split(b"\n", count - 1)]
    for envelope in envelopes if signer else ():
        if envelope.name not in (UNREADABLE, NEWER) and signer and not signer.accepts(envelope):
            envelope.name = BADLY_SIGNED
    return envelopes


class _Heading(Struct, array_like=True):
    version: Annotated[int, msgspec.Meta(gt=VERSION)]
    id: Annotated[str, msgspec.Meta(min_length=1, max_length=100)]


def _read_one(line: bytes) -> Envelope:
    try:
        return _decoder.decode(line)
    except (ValueError, RecursionError):
        pass
    try:
        return Envelope(VERSION, json.decode(line, type=_Heading).id, NEWER, Raw(b"null"))
    except (ValueError, RecursionError):
        return Envelope(VERSION, new_ids(1)[0], UNREADABLE, Raw(b"null"))
