"""The project's app."""

import sys
import time
from functools import partial
from typing import Any, Unpack

from django.db import transaction

from workline.app import App
from workline.backend import Backend
from workline.integrations.django import options
from workline.message import Message
from workline.producer.protocol import SendOptions

#: The arguments that the app was built with, and the alias of the database that holds its queues.
arguments, database = options.read()
_include = arguments.pop("include", [])
_include = [_include] if isinstance(_include, str) else list(_include)


#: Sends the project's messages, and knows their handlers.
app = App(**arguments, include=["workline.integrations.django.discovery", *_include])
_real_driver = app.driver


def hides_from_tests() -> bool:
    """Whether the queues are in a real database, while Django's test environment is set up."""
    # Nothing public says so: the locmem backend makes `mail.outbox` outside tests too.
    state = getattr(sys.modules.get("django.test.utils"), "_TestState", None)
    return database is not None and hasattr(state, "saved_data")


class _ProjectBackend(Backend):
    """It moves into memory when a test first uses it, which begins with one of two attributes."""

    def __getattribute__(self, name: str) -> Any:
        own = super().__getattribute__
        if name in ("driver", "packer") and hides_from_tests() and own("driver") is _real_driver:
            from workline.integrations.testing.recorder import Recorder

            self.use(Recorder(time.time()))
        return own(name)


app.backend = _ProjectBackend(_real_driver, app.backend.signer, app.backend.lease)


def send_on_commit(
    message: Message, /, *, using: str | None = None, **options: Unpack[SendOptions]
) -> None:
    """Send a message after the open transaction has committed, or now if there is none.

    A rollback sends nothing. But if the process dies or the backend is down just after the commit,
    the message is lost. Where the queues are in the database, `connection=` has no such gap.
    """
    app.backend.packer.message(message, options)  # A bad one is refused in time.
    transaction.on_commit(partial(app.send, message, **options), using)
