"""A user's code, for type checkers. They must flag each line marked "wrong", and no other."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import assert_type

from workline import App, Context, Message, Producer, Status
from workline.integrations.testing import Box

app = App()


@dataclass
class Mailer:
    host: str


class Receipt(Message, queue="email", ordered_by="order_id", keep_result=timedelta(hours=1)):
    order_id: int
    email: str = ""


class Refund(Message):
    order_id: int


@app.lifespan
async def lifespan() -> AsyncIterator[Mailer]:
    yield Mailer("localhost")


@app.middleware
def timed(msg: Message, ctx: Context) -> Iterator[None]:
    yield


@app.handler
def plain(msg: Receipt) -> int:
    return msg.order_id


@app.handler(max_attempts=3, backoff=lambda attempt: attempt * 2, timeout=timedelta(seconds=5))
async def either(event: Receipt | Refund, ctx: Context[Mailer]) -> str:
    ctx.send(Refund(event.order_id), delay=5)
    return ctx.state.host


@app.handler(batch=10)
def listed(msgs: list[Refund], ctx: Context) -> None: ...


@app.handler(batch=10)
def sequence(msgs: Sequence[Refund], *, dry: bool = False) -> None: ...


class Service:
    def __call__(self, msg: Refund) -> None: ...

    async def mail(self, msg: Receipt, ctx: Context) -> None: ...


app.handler(Service())
app.handler(Service().mail, max_attempts=1)


async def use(producer: Producer, box: Box) -> None:
    assert_type(plain(msg=Receipt(1)), int)
    assert_type(await either(event=Refund(1), ctx=box.context()), str)
    sequence([Refund(1)], dry=True)
    assert_type(await producer.asend(Receipt(1, email="kim@example.com"), priority=1), str)
    assert_type(app.status("id"), Status)
    assert_type(box.sent(Receipt), list[Receipt])
    await use(app, box)

    Receipt("1")  # wrong
    Receipt(1, mail="kim@example.com")  # wrong
    Receipt(1).order_id = 2  # wrong
    app.send({"order_id": 1})  # wrong
    app.send(Refund(1), delay="soon")  # wrong
    plain(Refund(1))  # wrong


def takes_int(msg: int) -> None: ...
def takes_ints(msgs: list[int]) -> None: ...
def takes_nothing() -> None: ...
def wrong_second(msg: Refund, ctx: int) -> None: ...
def wrong_third(msg: Refund, ctx: Context, more: int) -> None: ...


app.handler(takes_ints, batch=2)  # wrong
app.handler(takes_nothing)  # wrong
app.handler(wrong_second)  # wrong
app.handler(max_attempts=2)(takes_int)  # wrong
app.handler(max_attempts=2)(wrong_third)  # wrong
app.handler(max_attempts="2")  # wrong
app.middleware(takes_int)  # wrong


@app.handler  # wrong
def decorated(msg: int) -> None: ...


@app.handler
def wrong_state(msg: Refund, ctx: Context[Mailer]) -> None:
    print(ctx.state.port)  # wrong
