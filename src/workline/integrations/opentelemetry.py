"""Spans for sending and processing, by OpenTelemetry's conventions for messaging."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from opentelemetry import context, propagate, trace
from opentelemetry.trace import Link, Span, SpanKind, StatusCode, TracerProvider

from workline import telemetry
from workline.app import App
from workline.consumer.endings import Raised, ending_for
from workline.handling.context import Context
from workline.message import Message
from workline.telemetry import Send


def instrument(app: App, tracer_provider: TracerProvider | None = None) -> None:
    """Trace an app's sends and handlers. Call it in producers and workers; again, it does nothing.

    The spans go to `tracer_provider`, or else to the global one, which may be set later.
    """
    if app.tracer is nullcontext:
        tracing = _Tracing(app, tracer_provider)
        app.tracer = tracing.send
        app.registry.middleware.insert(0, tracing.process)
        telemetry.flushes.append(tracing.flush)


class _Tracing:
    def __init__(self, app: App, provider: TracerProvider | None) -> None:
        self._registry = app.registry
        self._provider = provider
        self._tracer = trace.get_tracer("workline", tracer_provider=provider)

    @contextmanager
    def send(self, send: Send) -> Iterator[Send]:
        with self._span("send", SpanKind.PRODUCER, _queue_of(send), {}) as span:
            carrier: dict[str, str] = {}
            propagate.inject(carrier)
            given = send.options.get("headers") or {}
            if carrier and isinstance(given, Mapping):  # Anything else is about to be refused.
                send.options = send.options | {"headers": {**given, **carrier}}
            yield send
            if len(send.ids) == 1:
                span.set_attribute("messaging.message.id", send.ids[0])
            else:
                span.set_attribute("messaging.batch.message_count", len(send.ids))

    @contextmanager
    def process(self, message: Message, ctx: Context) -> Iterator[None]:
        name = message.__workline__.name
        about: dict[str, str | int] = {
            "messaging.message.id": ctx.id,
            "messaging.workline.message.type": name,
            "messaging.workline.message.attempt": ctx.attempt,
        }
        ctx.tracer = self.send
        # From an empty context, so that no message of a batch becomes another's child.
        token = context.attach(propagate.extract(ctx.headers, context.Context()))
        try:
            sender = trace.get_current_span().get_span_context()
            links = [Link(sender)] if sender.is_valid else []
            with self._span("process", SpanKind.CONSUMER, ctx.queue, about, links):
                yield
        finally:
            context.detach(token)
            if self._registry.handlers[name].isolate:
                telemetry.flush()  # This process is about to end.

    def flush(self) -> None:
        provider = self._provider or trace.get_tracer_provider()
        if force_flush := getattr(provider, "force_flush", None):  # Only the SDK's has it.
            force_flush(telemetry.FLUSH_SECONDS * 1000)

    @contextmanager
    def _span(
        self,
        operation: str,
        kind: SpanKind,
        queue: str | None,
        about: Mapping[str, str | int],
        links: Sequence[Link] = (),
    ) -> Iterator[Span]:
        attributes = {
            "messaging.system": "workline",
            "messaging.operation.name": operation,
            "messaging.operation.type": operation,
            **({"messaging.destination.name": queue} if queue else {}),
            **about,
        }
        with self._tracer.start_as_current_span(
            f"{operation} {queue}" if queue else operation,
            kind=kind,
            attributes=attributes,
            links=links,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except Exception as error:
                if isinstance(ending_for(error), Raised):  # Not a snooze or a pause.
                    cls = type(error)
                    name = f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
                    span.set_attribute("error.type", name)
                    span.set_status(StatusCode.ERROR, name)
                    span.record_exception(error)
                raise


def _queue_of(send: Send) -> str | None:
    """The one queue that a send goes to, if that can be known without using up an iterator."""
    if queue := send.options.get("queue"):
        return str(queue)
    classes = set(map(type, send.messages)) if isinstance(send.messages, Sequence) else set()
    queues = {cls.__workline__.queue for cls in classes if issubclass(cls, Message)}
    return queues.pop() if len(queues) == 1 else None
