"""The app that `workline worker` runs. Its handlers do little but write to the ledger."""

import asyncio
import operator
import os
import time
from functools import reduce

from tests.chaos import messages, sabotage
from tests.chaos.ledger import Event, Ledger
from tests.chaos.messages import Asked, Capped, Flaky, Paced, Parent, Plain, Slow, Tick
from tests.chaos.plan import Plan
from tests.chaos.pulse import Pulse
from workline import App, Context

plan = Plan.inherited()
types = messages.types_of(plan)
ledger = Ledger(plan.path("ledger"))
app = App(lease=plan.lease)
if plan.sabotage:
    getattr(sabotage, plan.sabotage)(app.driver)
pulse = Pulse(ledger, app.driver, plan.lease)
pulse.start()

if Paced in types:
    app.queue("paced", rate=f"{messages.RATE}/second")
if Capped in types:
    app.queue("capped", max_running=messages.MAX_RUNNING)
if Tick in types:
    app.schedule(Tick(0), every=messages.TICK)

Featured = reduce(operator.or_, [cls for cls in types if cls is not Plain])
#: Long enough for faults to land inside handlers, and for a broken key or limit to show.
SECONDS = {Slow: 1.5 * plan.lease, Parent: 0.03, Asked: 0.02, Capped: 0.01}


@app.lifespan
def lifespan():
    pulse.start()
    yield
    ledger.write(Event.LEFT)


def begin(msg, ctx):
    number = round(ctx.scheduled_at.timestamp() * 1000) if type(msg) is Tick else msg.number
    ledger.write(Event.STARTED, type(msg), number, ctx.attempt, ctx.id)
    return number


def end(cls, number, ctx):
    if cls is Flaky and ctx.attempt < messages.LUCKY_ATTEMPT:
        ledger.write(Event.RAISED, cls, number)
        raise RuntimeError("Not yet.")
    tag = ctx.send(messages.Child(number)) if cls is Parent else os.urandom(8).hex()
    ledger.write(Event.RETURNED, cls, number, tag=tag)
    return tag


def plain(msg: Plain):
    """It takes no context, so that it is called by the fastest path."""
    ledger.write(Event.STARTED, Plain, msg.number, 1)
    ledger.write(Event.RETURNED, Plain, msg.number)


def featured(msg: Featured, ctx: Context):
    number = begin(msg, ctx)
    time.sleep(SECONDS.get(type(msg), 0.001))
    return end(type(msg), number, ctx)


async def async_plain(msg: Plain):
    plain(msg)


async def async_featured(msg: Featured, ctx: Context):
    number = begin(msg, ctx)
    await asyncio.sleep(SECONDS.get(type(msg), 0.001))
    return end(type(msg), number, ctx)


for handler in (async_plain, async_featured) if os.environ["CHAOS_ASYNC"] else (plain, featured):
    app.handler(handler, backoff=0.05)
