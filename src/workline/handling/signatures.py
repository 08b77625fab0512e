"""Finding out what a function takes, and which messages its annotation names."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workline.errors import UsageError
from workline.message import Message


def _without_partials(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def called(function: Any) -> Any:
    """The function that runs when this is called."""
    function = _without_partials(function)
    return function if inspect.isroutine(function) else type(function).__call__


def title_of(function: object) -> str:
    """Its name, for people."""
    function = _without_partials(function)
    return getattr(function, "__qualname__", type(function).__qualname__)


def is_generator(function: object) -> bool:
    """Whether it is a plain or async generator function."""
    runs = called(function)
    return inspect.isgeneratorfunction(runs) or inspect.isasyncgenfunction(runs)


def takes(function: Callable[..., Any], arguments: int) -> bool:
    """Whether it can be called with this many positional arguments."""
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    return True


def read_signature(function: Callable[..., Any], scope: Mapping[str, Any]) -> tuple[Any, bool]:
    """Return the annotation of its message parameter, and whether it takes a context."""
    title = title_of(function)
    if not callable(function) or isinstance(function, type):
        raise UsageError(f"The handler {title} must be a function, a method or a callable object.")
    if is_generator(function):
        raise UsageError(
            f"The handler {title} is a generator, so it would never run. Drop the yield."
        )
    parameters = iter(inspect.signature(function).parameters.values())
    first, second = next(parameters, None), next(parameters, None)
    takes_context = (
        second is not None
        and second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
        and (second.default is second.empty or "Context" in str(second.annotation))
    )
    if first is None or not takes(function, 1 + takes_context):
        raise UsageError(
            f"The handler {title} must take (msg) or (msg, ctx). Change its parameters."
        )
    if first.annotation is first.empty:
        raise UsageError(
            f"The handler {title} has no annotation on {first.name!r}, which is what picks its "
            f"messages. Write it like {title}({first.name}: SendReceipt)."
        )
    # Only this annotation is resolved: the others may name what only type checkers import.
    holder = types.SimpleNamespace(__annotations__={"message": first.annotation})
    written = called(inspect.unwrap(_without_partials(function)))
    names = getattr(inspect.unwrap(written), "__globals__", {})
    try:
        return typing.get_type_hints(holder, names, dict(scope))["message"], takes_context
    except (AttributeError, NameError, SyntaxError, TypeError) as error:
        raise UsageError(
            f"The annotation of the handler {title} can't be resolved: {error}. "
            "Define or import the message class above the handler."
        ) from None


def message_classes(annotation: Any, title: str, batch: int | None) -> list[type[Message]]:
    """The classes that a handler's annotation names."""
    arguments = typing.get_args(annotation)
    listed = bool(arguments) and typing.get_origin(annotation) in (list, Sequence)
    if listed != (batch is not None):
        raise UsageError(
            f"The handler {title} needs both batch= and a list[...] annotation, or neither."
        )
    classes = _members(arguments[0] if listed else annotation)
    for cls in classes:
        if not (isinstance(cls, type) and issubclass(cls, Message)) or cls is Message:
            raise UsageError(
                f"The handler {title} is annotated with {getattr(cls, '__name__', cls)}. "
                "Use a subclass of Message, or a union of them."
            )
    return classes


def _members(annotation: Any) -> list[Any]:
    annotation = getattr(annotation, "__value__", annotation)  # A `type` statement's alias.
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        return [member for each in typing.get_args(annotation) for member in _members(each)]
    return [annotation]
