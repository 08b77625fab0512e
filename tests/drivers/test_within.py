"""Sending within the application's transaction, on the backends that have one."""

import select
import signal
import sqlite3
import sys
from contextlib import closing

import psycopg
import pytest

from tests.support.kinds import KINDS
from tests.support.queues import LONG, run, single
from tests.support.waiting import wait_until
from workline import Message
from workline.errors import UsageError


class Receipt(Message, queue="q", unique_by="order"):
    order: int


@pytest.fixture(params=["sqlite", "postgres"])
def backend(request, tmp_path, common_server):
    [kind] = [kind for kind in KINDS if kind.name == request.param]
    return kind.backend(tmp_path, kind.server and common_server(kind.server))


def connect(url):
    if url.startswith("sqlite"):
        return sqlite3.connect(url.removeprefix("sqlite:///"))
    return psycopg.connect(url)


@pytest.fixture
def connection(backend):
    """A connection whose transaction has written, before there is any table of workline's."""
    with closing(connect(backend.url)) as connection:
        connection.execute(f"CREATE TABLE {backend.namespace} (n integer)")
        connection.commit()
        connection.execute(f"INSERT INTO {backend.namespace} VALUES (1)")
        yield connection


def orders(backend):
    with closing(connect(backend.url)) as connection:
        return connection.execute(f"SELECT count(*) FROM {backend.namespace}").fetchone()[0]


def test_a_rollback_sends_nothing_and_a_commit_sends_all(backend, q, connection):
    q.driver.put_within(connection, [run("undone"), single("undone too", key="k")])
    connection.rollback()
    members = [single("b", key="k", group="then"), single("c", key="k", group="then")]
    q.driver.put_within(connection, [run("a"), *members])
    q.driver.put_within(connection, [single("then", gate=True), single("later", delay=LONG)])
    connection.commit()
    assert q.counts() == {"ready": 2, "blocked": 2, "delayed": 1}
    assert (q.drain(), orders(backend)) == (["a", "b", "c", "then"], 0)


def test_a_send_that_begins_the_transaction_leaves_it_open(q, connection):
    connection.commit()
    q.driver.put_within(connection, [run("a")])
    connection.rollback()
    assert q.drain() == []


def test_a_rollback_to_a_savepoint_undoes_only_the_later_sends(q, connection):
    q.driver.put_within(connection, [run("a")])
    connection.execute("SAVEPOINT workline")
    q.driver.put_within(connection, [run("b")])
    connection.execute("ROLLBACK TO SAVEPOINT workline")
    connection.commit()
    q.put("c")
    assert q.drain() == ["a", "c"]


def test_a_duplicate_gives_the_holders_id(app, connection):
    first = app.send(Receipt(1), connection=connection)
    assert app.send(Receipt(1), connection=connection) == first
    connection.commit()
    assert app.status(first).state == "ready"
    ids = app.send_many([Receipt(1), Receipt(2), Receipt(2)], connection=connection)
    connection.commit()
    assert (ids[0], ids[1]) == (first, ids[2])
    assert app.queue("q").stats().ready == 2


def test_a_commit_and_then_a_kill_delivers(backend, q, spawn):
    script = (
        "import os, sys, psycopg, sqlite3; from workline.drivers import open_driver, records;"
        "url = sys.argv[1];"
        "db = sqlite3.connect(url[10:]) if url.startswith('sqlite') else psycopg.connect(url);"
        "open_driver(*sys.argv[1:]).put_within(db, [records.Entry('q', b'a')]);"
        "db.commit(); os.kill(os.getpid(), 9)"
    )
    sender = spawn(sys.executable, "-c", script, backend.url, backend.namespace)
    assert sender.wait() == -signal.SIGKILL, sender.output
    assert q.drain() == ["a"]


def test_an_idle_consumer_is_woken(q, connection, cleanup):
    watch = cleanup.enter_context(closing(q.driver.watch(["q"])))
    wait_until(watch.descriptors)
    watch.collect()
    q.driver.put_within(connection, [run("a")])
    connection.commit()
    assert select.select(watch.descriptors(), [], [], 30)[0]
    assert "q" in watch.collect()


def test_a_failed_send_leaves_the_transaction_as_it_was(backend, q, connection):
    q.driver.put_within(connection, [run("a")])
    with pytest.raises(UnicodeEncodeError):
        q.driver.put_within(connection, [run("b"), run("c", queue="\ud800")])
    connection.commit()
    assert (q.drain(), orders(backend)) == (["a"], 1)


def test_a_connection_to_another_database_is_refused(backend, q, cleanup):
    url = backend.url.replace("workline.db", "other.db")
    url = url.removesuffix("postgres") + "template1" if backend.server else url
    elsewhere = cleanup.enter_context(closing(connect(url)))
    with pytest.raises(UsageError, match="send after your commit"):
        q.driver.put_within(elsewhere, [run("a")])
    assert elsewhere.execute("SELECT 1").fetchone() == (1,)
    assert q.drain() == []


def test_anything_but_an_open_connection_is_refused(q, connection):
    with pytest.raises(UsageError, match=r"takes a \w+\.Connection, not \w+\.Cursor"):
        q.driver.put_within(connection.cursor(), [run("a")])
    connection.close()
    with pytest.raises(UsageError, match="closed"):
        q.driver.put_within(connection, [run("a")])
