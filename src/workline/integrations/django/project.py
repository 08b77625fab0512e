"""The project's app."""

from functools import partial
from typing import Any, Unpack

from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from workline.app import App
from workline.integrations.django import options
from workline.message import Message
from workline.producer.protocol import SendOptions

#: The arguments that the app was built with, and the alias of the database that holds its queues.
arguments, database = options.read()
_include = arguments.pop("include", [])
_include = [_include] if isinstance(_include, str) else list(_include)

#: Sends the project's messages, and knows their handlers.
app = App(**arguments, include=["workline.integrations.django.discovery", *_include])
_own_driver = app.driver


def send_on_commit(
    message: Message, /, *, using: str | None = None, **options: Unpack[SendOptions]
) -> None:
    """Send a message after the open transaction has committed, or now if there is none.

    A rollback sends nothing. But if the process dies or the backend is down just after the commit,
    the message is lost. Where the queues are in the database, `connection=` has no such gap.
    """
    app.backend.packer.message(message, options)  # A bad one is refused in time.
    transaction.on_commit(partial(app.send, message, **options), using)


@receiver(connection_created)
def _leave_for_tests(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """When a test runner swaps the database, keep its messages from the real one's workers."""
    if connection.alias == database and app.driver is _own_driver and _under_test():
        from workline.integrations.testing import Box

        Box(app).__enter__()


def _under_test() -> bool:
    from django.core import mail

    return hasattr(mail, "outbox")  # Django's test environment adds it.
