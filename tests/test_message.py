"""Message classes and their options."""

import pytest

from tests.support.apps import LONG, Job, drain, record
from workline import App, InvalidMessage, Message, UsageError


def define(title="Order", **options):
    return type(Message)(title, (Message,), {"__annotations__": {"a": int, "b": int}}, **options)


def test_a_message_is_frozen_and_compares_by_value():
    with pytest.raises(AttributeError):
        Job(1).n = 2
    assert {Job(1), Job(n=1)} == {Job(1)}


def test_options_are_inherited_but_the_name_is_not():
    class Base(Message, name="base.v1", queue="mail", priority=3, ordered_by="a"):
        a: int

    class Child(Base, unique_by="b"):
        b: int

    app = App("memory://")
    base, child = app.status(app.send(Base(1))), app.status(app.send(Child(1, 2)))
    assert (base.name, base.queue, base.priority, base.key) == ("base.v1", "mail", 3, "1")
    assert (child.name, child.queue, child.priority, child.key) == ("Child", "mail", 3, "2")


def test_a_class_that_has_moved_or_been_renamed_strands_nothing():
    app, renamed = App("memory://"), define("Purchase", name="Order")
    app.send(define()(1, 2))
    seen = record(app, renamed)
    drain(app)
    assert seen == [renamed(1, 2)]


def test_fields_may_be_named_like_options():
    class Größe(Message):
        name: str
        queue: str
        priority: int

    app = App("memory://")
    seen = record(app, Größe)
    app.send(Größe("a", "b", 1))
    drain(app)
    assert seen == [Größe("a", "b", 1)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"queue": "two words"}, "not a valid queue name"),
        ({"name": 'a"b'}, "not a valid message name"),
        ({"title": '100%"'}, "not a valid message name"),
        ({"priority": "high"}, "priority="),
        ({"priority": 2**31}, "priority="),
        ({"ordered_by": "c"}, "its fields are a, b"),
        ({"latest_by": ()}, "its fields are a, b"),
        ({"ordered_by": "a", "unique_by": "b"}, "Keep one"),
        ({"unique_for": LONG}, "Add unique_by="),
        ({"keep_result": True}, "keep_result="),
        ({"order_by": "a"}, "doesn't exist"),
    ],
)
def test_a_bad_option_is_refused_where_it_is_written(options, cause):
    with pytest.raises(UsageError, match=cause):
        define(**options)


@pytest.mark.parametrize("thing", [{"n": 1}, "text", None, Job, [Job(1)]])
def test_only_a_message_can_be_sent(thing):
    with pytest.raises(InvalidMessage, match="instance of a Message subclass"):
        App("memory://").send(thing)
