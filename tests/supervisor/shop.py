"""The app that the tests' workers run. $SHOP holds its options as JSON."""

import json
import os

from tests.supervisor.acts import Act, Asked, aperform, is_open, perform, record
from workline import App, Context

options = json.loads(os.environ["SHOP"])
app = App(lease=options.pop("lease", 15))
kind = options.pop("kind", "plain")
fussy = options.pop("fussy", False)


def plain(act: Act, ctx: Context):
    return perform(act, ctx)


def bare(act: Act):
    perform(act)


async def awaited(act: Act, ctx: Context):
    return await aperform(act, ctx)


def batched(acts: list[Act], ctx: Context):
    for act in acts:
        perform(act, ctx)


if options.pop("results", False):
    plain.__annotations__["act"] = awaited.__annotations__["act"] = Act | Asked
app.handler(globals()[kind], **{"backoff": 0, **options})


@app.lifespan
def lifespan():
    if fussy and not is_open("start"):
        raise RuntimeError("not yet")
    record("up")
    yield
    record("down")
