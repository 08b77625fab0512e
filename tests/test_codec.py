"""What is sent is what arrives, or else it is refused."""

import dataclasses
import enum
import json
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.apps import counts, drain, put_bytes, record
from workline import App, InvalidMessage, Message, UsageError
from workline.codec import MAX_DEPTH

T = TypeVar("T")
PARIS = ZoneInfo("Europe/Paris")


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int


@dataclasses.dataclass
class Labelled(Point):
    label: str


@dataclasses.dataclass
class Box(Generic[T]):
    x: T


class Pair(NamedTuple):
    x: int


class Loose(TypedDict):
    x: int


class Inner(msgspec.Struct):
    x: int


class Packed(msgspec.Struct, array_like=True):
    x: int


class Model(pydantic.BaseModel):
    x: int
    when: datetime | None = None


class Aliased(pydantic.BaseModel):
    first: int = pydantic.Field(alias="First")
    second: int = pydantic.Field(serialization_alias="Second")


class Open(pydantic.BaseModel, extra="allow"):
    pass


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


def holder(kind):
    return type(Message)("Holder", (Message,), {"__annotations__": {"value": kind}})


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


ARRIVING = [
    (int, 2**70),
    (float, 0.1 + 0.2),
    (str, 'line\n"quoted" \0 \\ %b \u2028 🙂'),
    (bytes, bytes(range(256))),
    (bool | None, None),
    (Literal["a", "b"], "b"),
    (Colour, Colour.RED),
    (datetime, datetime(2030, 1, 2, 3, 4, 5, 6, UTC)),
    (datetime, datetime(2030, 7, 1, tzinfo=PARIS)),
    (date, date(2030, 1, 2)),
    (time, time(3, 4)),
    (timedelta, timedelta(days=1, microseconds=1)),
    (UUID, UUID(int=7)),
    (Decimal, Decimal("19.90")),
    (Path, Path("a b/ü.png")),
    (list[Path] | None, [Path("/a")]),
    (tuple[int, str], (1, "a")),
    (frozenset[int], frozenset({1, 2})),
    (dict[int, Point], {1: Point(2)}),
    (Box[int], Box(1)),
    (Pair, Pair(1)),
    (Loose, {"x": 1}),
    (Inner, Inner(1)),
    (Model, Model(x=1, when=datetime(2030, 1, 2, tzinfo=UTC))),
    (list[Model | None], [Model(x=1), None]),
    (Aliased, Aliased(First=1, second=2)),
    (Open, Open(more=[1])),
    (Any, {"a": [1, 2.5, None]}),
    (Any, nested(MAX_DEPTH - 1)),
    (Any, [{"a": '[{\\"' * 1000, "b\\": []}] * 3 + [[]] * 1000),
]


def test_every_kind_of_field_arrives(app):
    fields = {f"f{index}": kind for index, (kind, _) in enumerate(ARRIVING)}
    everything = type(Message)("Everything", (Message,), {"__annotations__": fields})
    seen, sent = record(app, everything), everything(*(value for _, value in ARRIVING))
    app.send(sent)
    drain(app)
    assert seen == [sent]
    assert list(map(type, msgspec.structs.astuple(seen[0]))) == [type(v) for _, v in ARRIVING]


def test_a_time_in_the_repeated_hour_arrives_as_the_same_instant():
    app, kind = App("memory://"), holder(datetime)
    seen, moment = record(app, kind), datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=PARIS)
    app.send(kind(moment))
    drain(app)
    assert seen[0].value.timestamp() == moment.timestamp()


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        (int, "1", "Expected `int`, got `str`"),
        (int, True, "got `bool`"),
        (int, 1.5, "got `float`"),
        (str, None, "got None"),
        (str, "\ud800", "surrogate"),
        (float, float("nan"), "NaN"),
        (float | None, float("inf"), "infinity"),
        (float, 2**60 + 1, "would arrive as a float"),
        (Decimal, Decimal("NaN"), "would arrive changed"),
        (Decimal, Decimal("sNaN"), "InvalidOperation"),
        (Colour, "red", "would arrive as a Colour"),
        (list[int], (1,), "tuple at `$.value` would arrive as a list"),
        (Point, Labelled(1, "lost"), "Labelled at `$.value`"),
        (Loose, {"x": 1, "y": 2}, "would arrive changed"),
        (Model, Model.model_construct(x="text"), "valid `Model`"),
        (Login, Login(password="hunter2"), "`$.value.password`"),
        (Open, Open(more=date(2030, 1, 2)), "would arrive as a str"),
        (Any, {1: 2}, "would arrive changed"),
        (Any, b"bytes", "would arrive as a str"),
        (Any, object(), "no JSON form"),
        (Any, nested(MAX_DEPTH), "200 levels"),
        (str, "x" * 2**20, "1 MiB"),
    ],
    ids=lambda value: f"{value!a:.20}",
)
def test_what_would_not_read_back_is_refused(kind, value, cause):
    app = App("memory://")
    with pytest.raises(InvalidMessage) as refusal:
        app.send(holder(kind)(value))
    assert cause in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
    assert not counts(app)


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(InvalidMessage, match="contains itself"):
        App("memory://").queue("q").put(loop)


def test_a_field_type_with_no_json_form_is_named():
    with pytest.raises(UsageError, match="Holder has a field type that can't be sent"):
        App("memory://").send(holder(Point | Inner)(Point(1)))


def test_a_message_just_under_the_size_limit_arrives(app):
    kind = holder(str)
    seen, sent = record(app, kind), kind("x" * (2**20 - 100))
    app.send(sent)
    drain(app)
    assert seen == [sent]


LEAVES = [int, float, bool, str, bytes, Decimal, UUID, date, timedelta, Colour, Point]
TYPES = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: inner.flatmap(
        lambda kind: st.sampled_from([list[kind], dict[str, kind], tuple[kind, ...], kind | None])
    ),
    max_leaves=3,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(st.data(), TYPES, TYPES)
def test_any_value_in_any_field_arrives_equal_or_is_refused(data, declared, other):
    app, kind = App("memory://"), holder(data.draw(st.sampled_from([declared, declared, Any])))
    seen, accepted = record(app, kind), []
    for source in (declared, other):
        message = kind(data.draw(st.from_type(source)))
        with suppress(InvalidMessage):
            app.send(message)
            accepted.append(message)
    drain(app)
    assert seen == accepted
    assert not counts(app)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (int, '{"value":1,"new":2}'),
        (int, "{}"),
        (int, '{"value":"one"}'),
        (int, "[1]"),
        (Colour, '{"value":"teal"}'),
        *[(kind, '{"value":{"x":1,"new":2}}') for kind in (Point, Box[int], Loose, Inner, Model)],
        (NewType("Place", Point), '{"value":{"x":1,"new":2}}'),
        (dict[str, list[Point]] | None, '{"value":{"a":[{"x":1},{"x":1,"new":2}]}}'),
        (Pair, '{"value":[1,2]}'),
        (Packed, '{"value":[1,2]}'),
    ],
)
def test_a_field_or_shape_that_the_class_lacks_waits(kind, body):
    app = App("memory://")
    seen = record(app, holder(kind))
    put_bytes(app, f'[1,"new","Holder",{body}]'.encode())
    drain(app)
    status = app.status("new")
    assert (seen, status.state, status.attempt) == ([], "delayed", 0)
    assert "don't fit" in status.error


def test_an_older_message_gets_the_defaults_of_newer_fields():
    app, kind = App("memory://"), holder(Model)
    seen = record(app, kind)
    put_bytes(app, b'[1, "old", "Holder", {"value": {"x": 1}}]')
    drain(app)
    assert seen == [kind(Model(x=1))]
