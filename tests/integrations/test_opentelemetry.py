"""Spans, as OpenTelemetry's own SDK records them."""

import asyncio
import json
import sys
from contextlib import suppress

import pytest
from opentelemetry import baggage, context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from workline import App, Context, InvalidMessage, Message, Snooze
from workline.integrations.opentelemetry import instrument


class Order(Message, queue="orders"):
    number: int


class Receipt(Message, queue="email"):
    number: int


@pytest.fixture
def app():
    return App("memory://")


@pytest.fixture
def spans(app):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrument(app, provider)
    instrument(app, provider)
    return exporter.get_finished_spans


def test_a_trace_runs_from_the_send_through_a_follow_up(app, spans):
    seen = {}

    @app.handler
    def take(msg: Order, ctx: Context):
        seen.update(ctx.headers)
        ctx.send(Receipt(msg.number))

    @app.handler
    async def mail(msg: Receipt):
        seen["shop"] = baggage.get_baggage("shop")

    token = context.attach(baggage.set_baggage("shop", "north"))
    id = app.send(Order(1), headers={"mine": "kept"})
    context.detach(token)
    app.consumer().run(until_empty=True)
    by_name = {span.name: span for span in spans()}
    chain = [by_name[n] for n in ("send orders", "process orders", "send email", "process email")]
    assert [span.parent for span in chain[:1]] == [None]
    assert [span.parent.span_id for span in chain[1:]] == [s.context.span_id for s in chain[:3]]
    assert [span.kind for span in spans()].count(SpanKind.CONSUMER) == 2
    assert (seen["mine"], seen["shop"], chain[0].kind) == ("kept", "north", SpanKind.PRODUCER)
    assert chain[1].links[0].context.span_id == chain[0].context.span_id
    for span, operation in zip(chain, ("send", "process"), strict=False):
        assert span.attributes.items() >= {
            ("messaging.system", "workline"),
            ("messaging.operation.name", operation),
            ("messaging.operation.type", operation),
            ("messaging.destination.name", "orders"),
            ("messaging.message.id", id),
        }


def test_every_way_to_send_has_one_span_and_carries_it(app, spans, workline):
    workline(app)
    orders = [Order(1), Order(2)]
    app.send_many(iter(orders))
    app.send_group(orders, then=Order(3))
    asyncio.run(app.asend(orders[0]))
    asyncio.run(app.asend_many(orders))
    asyncio.run(app.asend_group(orders, then=Order(3)))
    counts = [span.attributes.get("messaging.batch.message_count") for span in spans()]
    assert counts == [2, 3, None, 2, 3]
    assert [span.name for span in spans()] == ["send", *["send orders"] * 4]
    waiting = app.queue("orders").peek(limit=20) + app.queue("orders").peek("blocked")
    carried = {int(each.headers["traceparent"].split("-")[2], 16) for each in waiting}
    assert carried == {span.context.span_id for span in spans()}


def test_each_message_of_a_batch_stays_in_its_own_trace(app, spans, workline):
    @app.handler(batch=10)
    def take(msgs: list[Order]): ...

    box = workline(app)
    app.send(Order(1))
    app.send(Order(2))
    box.drain()
    first, second, *processed = spans()
    assert {s.parent.span_id for s in processed} == {first.context.span_id, second.context.span_id}


def test_an_exception_is_an_error_and_a_snooze_is_not(app, spans, workline):
    @app.handler
    def take(msg: Order):
        raise KeyError("gone") if msg.number else Snooze(5)

    box = workline(app)
    app.send_many([Order(0), Order(1)])
    box.drain(raises=False)
    with suppress(InvalidMessage):
        app.send(Order("one"))
    assert [(s.status.status_code, s.attributes.get("error.type")) for s in spans()[1:]] == [
        (StatusCode.UNSET, None),
        (StatusCode.ERROR, "KeyError"),
        (StatusCode.ERROR, "workline.errors.InvalidMessage"),
    ]


SHOP = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from workline import App, Message
from workline.integrations.opentelemetry import instrument

app = App()
instrument(app)
out = ConsoleSpanExporter(out=open("spans", "a"), formatter=lambda s: s.to_json(None) + "\\n")
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(BatchSpanProcessor(out, schedule_delay_millis=600_000))

class Plain(Message, queue="plain"): ...
class Apart(Message, queue="apart"): ...

@app.handler
def plain(msg: Plain): ...

@app.handler(isolate=True)
def apart(msg: Apart): ...

if __name__ == "__main__":
    app.send_many([Plain(), Apart()])
"""


def test_a_worker_and_its_isolated_child_export_before_they_end(spawn, tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    for command in (["shop.py"], ["-m", "workline", "worker", "shop:app", "--until-empty"]):
        process = spawn(sys.executable, *command)
        assert process.wait() == 0, process.output
    spans = list(map(json.loads, (tmp_path / "spans").read_text().splitlines()))
    assert sorted(span["name"] for span in spans) == ["process apart", "process plain", "send"]
    assert len({span["context"]["trace_id"] for span in spans}) == 1
