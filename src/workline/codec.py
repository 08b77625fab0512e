"""Bodies as JSON: written only if they read back the same, and read only if nothing is dropped."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import PurePath
from typing import Any, get_args, get_origin

import msgspec
from msgspec import json

from workline.errors import InvalidMessage, UsageError

#: How deeply a body's arrays and objects may nest. Python's own limit would not do, as a worker
#: may read with less of its stack to spare than the sender had.
MAX_DEPTH = 200

_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_RECORD_MARKS = (
    "__struct_fields__",
    "__dataclass_fields__",
    "__attrs_attrs__",
    "__total__",
    "_fields",
    "model_validate_json",
)


def _encode_other(value: object) -> object:
    if isinstance(value, PurePath):
        return str(value)
    if _is_pydantic(type(value)):
        model: Any = value
        # By field name, because a model's aliases for writing and for reading need not agree.
        return msgspec.Raw(model.model_dump_json(by_alias=False, round_trip=True, warnings=False))
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _decode_other(kind: Any, value: object) -> object:
    if _is_pydantic(kind):
        try:
            return kind.model_validate_json(encode(value), by_alias=False, by_name=True)
        except ValueError:
            # Pydantic's own error quotes the input, which may be private.
            raise ValueError(f"Expected a valid `{kind.__name__}`") from None
    if isinstance(kind, type) and issubclass(kind, PurePath) and isinstance(value, str):
        return kind(value)
    if kind is object:
        return value
    raise TypeError(f"Expected `{getattr(kind, '__name__', kind)}`, which this JSON can't become")


def _is_pydantic(kind: object) -> bool:
    return hasattr(kind, "model_validate_json")


encode: Callable[[object], bytes] = json.Encoder(enc_hook=_encode_other).encode


def encode_finite(value: object) -> bytes:
    """Write any value that has a JSON form. NaN and infinity have none, and raise `ValueError`."""
    encoded = encode(value)
    if b"null" in encoded:  # Which is what msgspec writes for them.
        import json as standard

        plain = msgspec.to_builtins(value, enc_hook=lambda _: None, str_keys=True)
        standard.dumps(plain, allow_nan=False, default=str)
    return encoded


class Codec:
    """Writes and reads the values of one type. `label` names them in errors."""

    def __init__(self, kind: Any, label: str) -> None:
        self._label = label
        try:
            self._read: Callable[[Any], Any] = json.Decoder(kind, dec_hook=_decode_other).decode
        except (NameError, TypeError) as error:
            raise UsageError(f"{label} has a field type that can't be sent: {error}") from None
        #: Reads a body. It raises if the body has a field or shape that the type doesn't.
        self.decode = self._read_whole if _nests_records(kind) else self._read

    def encode_all(self, values: Sequence[object]) -> list[bytes]:
        """Write values, or raise `InvalidMessage` for one that would not read back as it is."""
        try:
            bodies = list(map(encode, values))
            together = b"".join(bodies)
            if b"\n" in together:
                raise ValueError("a msgspec.Raw value holds a line break, and must be compact JSON")
            if len(together) > 2 * MAX_DEPTH and _any_too_deep(bodies):
                raise RecursionError
            copies = list(map(self._read, bodies))
            if copies == values:
                return bodies
            where = next(filter(None, map(_difference, values, copies)), None)
        except RecursionError:
            problem = f"it is nested more than {MAX_DEPTH} levels deep, or contains itself"
        except (msgspec.MsgspecError, TypeError, ValueError, ArithmeticError) as error:
            problem = str(error).replace("got `null`", "got None, NaN or infinity")
        else:
            if where is None:
                return bodies
            problem = where
        raise InvalidMessage(
            f"{self._label} was not sent, because it would not read back as it is: {problem}. "
            "Send only values of the declared type that JSON can hold."
        )

    def _read_whole(self, body: Any) -> Any:
        """Read a body whose nested records would silently ignore fields that they lack."""
        value = self._read(body)
        if (again := encode(value)) != bytes(body):
            for path in _missing(json.decode(body), json.decode(again), "$"):
                raise msgspec.ValidationError(f"Object contains unknown field at `{path}`")
        return value


def _any_too_deep(bodies: list[bytes]) -> bool:
    return max(map(len, bodies)) > 2 * MAX_DEPTH and any(map(_too_deep, bodies))


def _too_deep(body: bytes) -> bool:
    if b"[" not in body and body.find(b"{", 1) < 0:
        return False
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = body.translate(_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    if len(structure) <= 2 * MAX_DEPTH:
        return False
    brackets = b"".join(structure.split(b'"')[::2])  # Those outside strings.
    for _ in range(MAX_DEPTH):  # Each pass peels off the innermost level.
        brackets = brackets.replace(b"[]", b"")
        if not brackets:
            return False
    return True


def _nests_records(kind: Any) -> bool:
    pending = [] if kind is Any else [field.type for field in msgspec.structs.fields(kind)]
    seen: dict[int, object] = {}  # An alias may name itself.
    while pending:
        if id(each := pending.pop()) in seen:
            continue
        seen[id(each)] = each
        if any(hasattr(each, mark) for mark in _RECORD_MARKS):
            return True
        # What a generic, a NewType, an alias or a type variable stands for.
        pending += [get_origin(each), *get_args(each)]
        pending += [getattr(each, at, None) for at in ("__supertype__", "__value__", "__bound__")]
    return False


def _missing(sent: object, read: object, path: str) -> Iterator[str]:
    if isinstance(sent, dict) and isinstance(read, dict):
        for key, value in sent.items():
            if key in read:
                yield from _missing(value, read[key], f"{path}.{key}")
            else:
                yield f"{path}.{key}"
    elif isinstance(sent, list) and isinstance(read, list):
        for index, pair in enumerate(zip(sent, read, strict=False)):
            yield from _missing(*pair, f"{path}[{index}]")
        if len(sent) > len(read):
            yield f"{path}[{len(read)}]"


def _difference(sent: Any, read: Any, path: str = "$") -> str | None:
    """Say where a value changed on its way through JSON. `==` alone is too strict for that."""
    if sent == read:
        return None
    parts: list[tuple[Any, Any, str]]
    if type(sent) is not type(read):
        found = "NaN or infinity" if isinstance(sent, float) else f"a {type(sent).__name__}"
        return f"{found} at `{path}` would arrive as a {type(read).__name__}"
    if isinstance(sent, datetime) and sent.isoformat() == read.isoformat():
        return None  # In the hour that a clock change repeats, no two zones compare as equal.
    if isinstance(sent, list | tuple) and len(sent) == len(read):
        parts = [(item, read[index], f"{path}[{index}]") for index, item in enumerate(sent)]
    elif isinstance(sent, dict) and sent.keys() == read.keys():
        parts = [(item, read[key], f"{path}[...]") for key, item in sent.items()]
    elif names := _field_names(sent):
        parts = [(getattr(sent, name), getattr(read, name), f"{path}.{name}") for name in names]
    else:
        return f"the {type(sent).__name__} at `{path}` would arrive changed"
    return next(filter(None, (_difference(*part) for part in parts)), None)


def _field_names(value: Any) -> list[str]:
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    if _is_pydantic(type(value)):
        return [*type(value).model_fields, "__pydantic_extra__", "__pydantic_private__"]
    return list(getattr(value, "__struct_fields__", ()))


#: For the plain values of a `Queue`, and for return values.
VALUES = Codec(Any, "The value")
