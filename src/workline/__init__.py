"""A fast, crash-safe work queue with typed messages.

app = App()

class SendReceipt(Message, queue="email"):
    order_id: int

@app.handler
def send_receipt(msg: SendReceipt) -> None: ...

app.send(SendReceipt(1042))    # then run: workline worker shop:app
"""

from typing import TYPE_CHECKING

from workline.app import App
from workline.backlog import Progress, Status
from workline.drivers.base import Driver
from workline.drivers.records import Stats
from workline.errors import (
    BackendError,
    InvalidMessage,
    MessageFailed,
    NoResult,
    NotConfirmed,
    NotFinished,
    Unavailable,
    Unsupported,
    UsageError,
    WorklineError,
)
from workline.handling.context import Context
from workline.handling.control import PauseQueue, Reject, Snooze
from workline.message import Message
from workline.producer.protocol import Producer, SendOptions
from workline.queue import Item, Queue
from workline.scheduler import Schedule

__all__ = [
    "App",
    "BackendError",
    "Consumer",
    "Context",
    "Driver",
    "InvalidMessage",
    "Item",
    "Message",
    "MessageFailed",
    "NoResult",
    "NotConfirmed",
    "NotFinished",
    "PauseQueue",
    "Producer",
    "Progress",
    "Queue",
    "Reject",
    "Schedule",
    "SendOptions",
    "Snooze",
    "Stats",
    "Status",
    "Unavailable",
    "Unsupported",
    "UsageError",
    "WorklineError",
]

if TYPE_CHECKING:
    from workline.consumer.consumer import Consumer
else:

    def __getattr__(name: str) -> object:
        # It brings in asyncio, which a producer may never need.
        if name != "Consumer":
            raise AttributeError(f"module 'workline' has no attribute {name!r}")
        from workline.consumer.consumer import Consumer

        return Consumer
