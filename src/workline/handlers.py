"""What an application registers: handlers, middleware and a lifespan."""

import functools
import inspect
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from typing import Any, TypedDict

from workline import units
from workline.claims import MAX_CLAIM
from workline.context import Context
from workline.errors import Unsupported, UsageError
from workline.message import Message, Spec
from workline.units import Duration
from workline.verdicts import Backoff, Retries

Lifespan = Callable[[], AbstractContextManager[Any] | AbstractAsyncContextManager[Any]]
Middleware = Callable[[Any, Context], AbstractContextManager[object]]


class HandlerOptions(TypedDict, total=False):
    """The keyword arguments of `App.handler`, which describes them."""

    max_attempts: int
    backoff: Backoff
    timeout: Duration | None
    isolate: bool
    batch: int | None


class Handler:
    """A function and its options, for one type of message."""

    def __init__(
        self,
        function: Callable[..., Any],
        spec: Spec,
        takes_context: bool,
        retries: Retries,
        timeout: float | None,
        isolate: bool,
        batch: int | None,
    ) -> None:
        self.function = function
        self.title = _title(function)
        self.spec = spec
        self.takes_context = takes_context
        self.retries = retries
        self.timeout = timeout
        self.isolate = isolate
        self.batch = batch
        self.is_async = inspect.iscoroutinefunction(_called(function))
        #: An isolated handler's child is waited for by a thread, whatever runs inside it.
        self.on_loop = self.is_async and not isolate
        #: Whether calling it with the message is all there is to do.
        self.bare = not (takes_context or timeout or isolate or batch or spec.keep_result)

    @functools.cached_property
    def decode(self) -> Callable[[Any], Any]:
        """Turns a body into a message."""
        return self.spec.codec.decode


class Registry:
    """The handlers by the name of their message type, and what surrounds them."""

    def __init__(self) -> None:
        self.handlers: dict[str, Handler] = {}
        #: The outermost first.
        self.middleware: list[Middleware] = []
        self.lifespan: Lifespan | None = None
        self.lifespan_is_async = False

    def add_handler(
        self,
        function: Callable[..., Any],
        scope: Mapping[str, Any],
        *,
        max_attempts: int,
        backoff: Backoff,
        timeout: Duration | None,
        isolate: bool,
        batch: int | None,
        require: Callable[[str], None] = lambda feature: None,
    ) -> list[Handler]:
        """Check a handler and register it.

        `scope` has local names for its annotation, and `require` may refuse a feature it needs.
        """
        if not callable(backoff):
            units.seconds(backoff, "backoff=")
        retries = Retries(units.whole(max_attempts, "max_attempts="), backoff)
        limit = None if timeout is None else units.seconds(timeout, "timeout=", positive=True)
        if batch is not None:
            units.whole(batch, "batch=", most=MAX_CLAIM)
        if isolate and not hasattr(os, "fork"):
            raise Unsupported("isolate=True needs fork, which this system lacks. Leave it out.")
        annotation, takes_context = _read_signature(function, scope)
        added = [
            Handler(function, cls.__workline__, takes_context, retries, limit, isolate, batch)
            for cls in _message_classes(annotation, _title(function), batch)
        ]
        handlers = dict(self.handlers)
        for handler in added:
            for feature in handler.spec.features:
                require(feature)
            _refuse_twin(handler, handlers.get(handler.spec.name))
            handlers[handler.spec.name] = handler
        self.handlers = handlers
        return added

    def add_middleware(self, function: Callable[..., Any]) -> None:
        """Register a generator that wraps every handler."""
        if not (inspect.isgeneratorfunction(_called(function)) and _takes(function, 2)):
            raise UsageError(
                f"The middleware {_title(function)} must be a plain generator, also around async "
                "handlers: def m(msg, ctx), with one yield."
            )
        self.middleware.append(contextmanager(function))

    def set_lifespan(self, function: Callable[..., Any]) -> None:
        """Register the generator that wraps each consumer's run."""
        if self.lifespan:
            raise UsageError(f"The app has a lifespan already. Merge {_title(function)} into it.")
        if not (_is_generator(function) and _takes(function, 0)):
            raise UsageError(
                f"The lifespan {_title(function)} must be a plain or async generator. "
                "Give it one yield, no parameters and no other decorator."
            )
        self.lifespan_is_async = inspect.isasyncgenfunction(_called(function))
        manager = asynccontextmanager if self.lifespan_is_async else contextmanager
        self.lifespan = manager(function)


def _refuse_twin(handler: Handler, other: Handler | None) -> None:
    name = handler.spec.name
    if other and other.spec is handler.spec:
        raise UsageError(f"{name} has two handlers, {other.title} and {handler.title}. Keep one.")
    if other:
        first, second = (f"{h.spec.cls.__module__}.{h.spec.cls.__name__}" for h in (other, handler))
        raise UsageError(f"{first} and {second} are both named {name!r}. Give one another name=.")


def _without_partials(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _called(function: Any) -> Any:
    """The function that runs when this is called."""
    function = _without_partials(function)
    return function if inspect.isroutine(function) else type(function).__call__


def _title(function: object) -> str:
    function = _without_partials(function)
    return getattr(function, "__qualname__", type(function).__qualname__)


def _is_generator(function: object) -> bool:
    called = _called(function)
    return inspect.isgeneratorfunction(called) or inspect.isasyncgenfunction(called)


def _takes(function: Callable[..., Any], arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    return True


def _read_signature(function: Callable[..., Any], scope: Mapping[str, Any]) -> tuple[Any, bool]:
    """Return the annotation of its message parameter, and whether it takes a context."""
    title = _title(function)
    if not callable(function) or isinstance(function, type):
        raise UsageError(f"The handler {title} must be a function, a method or a callable object.")
    if _is_generator(function):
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
    if first is None or not _takes(function, 1 + takes_context):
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
    written = _called(inspect.unwrap(_without_partials(function)))
    names = getattr(inspect.unwrap(written), "__globals__", {})
    try:
        return typing.get_type_hints(holder, names, dict(scope))["message"], takes_context
    except (AttributeError, NameError, SyntaxError, TypeError) as error:
        raise UsageError(
            f"The annotation of the handler {title} can't be resolved: {error}. "
            "Define or import the message class above the handler."
        ) from None


def _message_classes(annotation: Any, title: str, batch: int | None) -> list[type[Message]]:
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
