"""Single sends share a row, which is counted only when something else touches it."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.apps import Job, counts, drain, numbers, record
from workline import App


@pytest.fixture
def app(tmp_path):
    with closing(App(f"sqlite:///{tmp_path}/queue.db")) as app:
        yield app


def test_single_sends_share_rows_and_are_all_counted(app):
    for n in range(200):
        app.send(Job(n))
    with closing(sqlite3.connect(app.driver.path)) as database:
        [(rows,)] = database.execute("SELECT count(*) FROM workline_messages")
    stats = app.queue("default").stats()
    assert rows < 100 and (stats.ready, stats.sent) == (200, 200)


@pytest.mark.parametrize("cancelled", range(3))
def test_any_of_them_can_be_cancelled_and_more_follow_in_order(app, cancelled):
    ids = [app.send(Job(n)) for n in range(3)]
    assert app.cancel(ids[cancelled])
    app.send(Job(3))
    app.send(Job(4), headers={"after": "a run"}, delay=1e-6)
    assert counts(app) == {"ready": 4}
    seen = record(app)
    drain(app)
    assert numbers(seen) == [n for n in range(5) if n != cancelled]
    assert (counts(app), app.queue("default").stats().sent) == ({}, 5)
