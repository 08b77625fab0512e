"""What an application registers: handlers, middleware and a lifespan."""

import functools
import inspect
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from typing import Any, TypedDict

from workline import units
from workline.claims.opened import MAX_CLAIM
from workline.claims.verdicts import Backoff, Retries
from workline.errors import Unsupported, UsageError
from workline.handling.context import Context
from workline.handling.signatures import (
    called,
    is_generator,
    message_classes,
    read_signature,
    takes,
    title_of,
)
from workline.message import Spec
from workline.units import Duration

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
        self.title = title_of(function)
        self.spec = spec
        self.takes_context = takes_context
        self.retries = retries
        self.timeout = timeout
        self.isolate = isolate
        self.batch = batch
        self.is_async = inspect.iscoroutinefunction(called(function))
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
        #: Makes the context manager that wraps each consumer's run.
        self.lifespan: Callable[[], Any] = nullcontext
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
        annotation, takes_context = read_signature(function, scope)
        added = [
            Handler(function, cls.__workline__, takes_context, retries, limit, isolate, batch)
            for cls in message_classes(annotation, title_of(function), batch)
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
        if not (inspect.isgeneratorfunction(called(function)) and takes(function, 2)):
            raise UsageError(
                f"The middleware {title_of(function)} must be a plain generator, also around async "
                "handlers: def m(msg, ctx), with one yield."
            )
        self.middleware.append(contextmanager(function))

    def set_lifespan(self, function: Callable[..., Any]) -> None:
        """Register the generator that wraps each consumer's run."""
        if self.lifespan is not nullcontext:
            raise UsageError(f"The app has a lifespan already. Merge {title_of(function)} into it.")
        if not (is_generator(function) and takes(function, 0)):
            raise UsageError(
                f"The lifespan {title_of(function)} must be a plain or async generator. "
                "Give it one yield, no parameters and no other decorator."
            )
        self.lifespan_is_async = inspect.isasyncgenfunction(called(function))
        manager = asynccontextmanager if self.lifespan_is_async else contextmanager
        self.lifespan = manager(function)

    @asynccontextmanager
    async def alifespan(self) -> AsyncIterator[Any]:
        """The lifespan for an event loop, whichever kind it is."""
        manager = self.lifespan()
        if self.lifespan_is_async:
            async with manager as state:
                yield state
        else:
            with manager as state:
                yield state


def _refuse_twin(handler: Handler, other: Handler | None) -> None:
    name = handler.spec.name
    if other and other.spec is handler.spec:
        raise UsageError(f"{name} has two handlers, {other.title} and {handler.title}. Keep one.")
    if other:
        first, second = (f"{h.spec.cls.__module__}.{h.spec.cls.__name__}" for h in (other, handler))
        raise UsageError(f"{first} and {second} are both named {name!r}. Give one another name=.")
