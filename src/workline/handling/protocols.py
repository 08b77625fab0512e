"""What type checkers take for a handler.

A function must fit both overloads of a protocol here. The first checks its parameters, and the
second captures its signature, names and all, which registering gives back.
"""

from collections.abc import Callable, Sequence
from typing import ParamSpec, Protocol, TypeVar, overload

from workline.handling.context import Context
from workline.message import Message

M = TypeVar("M", bound=Message | Sequence[Message], contravariant=True)
P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class TakesMessage(Protocol[M, P, R]):
    """A handler like `def handle(msg: SendReceipt)`."""

    @overload
    def __call__(self, message: M, /) -> object: ...

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class TakesMessageAndContext(Protocol[M, P, R]):
    """A handler like `def handle(msg: SendReceipt, ctx: Context)`."""

    @overload
    def __call__(self, message: M, context: Context, /) -> object: ...

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class Register(Protocol):
    """What `@app.handler(...)` makes of its options."""

    @overload
    def __call__(self, function: TakesMessageAndContext[M, P, R], /) -> Callable[P, R]: ...

    @overload
    def __call__(self, function: TakesMessage[M, P, R], /) -> Callable[P, R]: ...
