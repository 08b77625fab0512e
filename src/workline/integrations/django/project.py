"""The project's app."""

import sys
import time
from functools import partial
from typing import Any, Unpack

from django.db import transaction
from django.db.backends.signals import connection_created

from workline.app import App
from workline.backend import Backend
from workline.integrations.django import options
from workline.message import Message
from workline.producer.protocol import SendOptions

#: The arguments that the app was built with, and the alias of the database that holds its queues.
arguments, database = options.read()
_include = arguments.pop("include", [])
_include = [_include] if isinstance(_include, str) else list(_include)


class _ProjectApp(App):
    """Under Django's test runner, it keeps messages from the real database's workers."""

    @property
    def backend(self) -> Backend:
        self.leave_for_tests()
        return self._backend

    @backend.setter
    def backend(self, backend: Backend) -> None:
        self._backend = backend
        self._real_driver = backend.driver if database else None

    def leave_for_tests(self, **_: Any) -> None:
        """Move into memory, if the queues are in a database and a test environment is set up."""
        if self._backend.driver is self._real_driver and _under_test():
            from workline.integrations.testing.recorder import Recorder

            self._backend.use(Recorder(time.time()))


def _under_test() -> bool:
    # Nothing public says so: the locmem backend makes `mail.outbox` outside tests too.
    utils = sys.modules.get("django.test.utils")
    return hasattr(getattr(utils, "_TestState", None), "saved_data")


#: Sends the project's messages, and knows their handlers.
app = _ProjectApp(**arguments, include=["workline.integrations.django.discovery", *_include])
connection_created.connect(app.leave_for_tests)  # For a Queue that was made before the tests.


def send_on_commit(
    message: Message, /, *, using: str | None = None, **options: Unpack[SendOptions]
) -> None:
    """Send a message after the open transaction has committed, or now if there is none.

    A rollback sends nothing. But if the process dies or the backend is down just after the commit,
    the message is lost. Where the queues are in the database, `connection=` has no such gap.
    """
    app.backend.packer.message(message, options)  # A bad one is refused in time.
    transaction.on_commit(partial(app.send, message, **options), using)
