"""Consumers in the tests' own process."""

from concurrent.futures import Future
from contextlib import closing
from threading import Event, Thread

import pytest

from workline import App


@pytest.fixture
def local(tmp_path):
    """An app on SQLite, for what doesn't depend on the backend."""
    with closing(App(f"sqlite:///{tmp_path}/workline.db")) as app:
        yield app


@pytest.fixture
def gate():
    """An event for handlers to wait on."""
    return Event()


@pytest.fixture
def background(gate):
    """`background(consumer, **limits)` runs it in a thread, and gives a future of its end."""
    runs = []

    def start(consumer, **limits):
        def run():
            try:
                ended.set_result(consumer.run(**limits))
            except BaseException as error:
                ended.set_exception(error)

        runs.append((consumer, ended := Future()))
        Thread(target=run, daemon=True).start()
        return ended

    yield start
    gate.set()
    for consumer, _ in runs:
        consumer.stop()
    for _, ended in runs:
        ended.result(30)
