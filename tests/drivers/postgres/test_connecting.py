"""Logging in to PostgreSQL, its tables, and a server or client that stalls."""

import signal
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import Process
from tests.support.proxy import Proxy
from tests.support.queues import LONG, DriverQueue, run, single
from tests.support.servers import PostgresServer
from tests.support.waiting import wait_until
from workline.cli.schema import schema as print_schema
from workline.drivers import open_driver
from workline.errors import BackendError, Unavailable, UsageError


def as_user(backend, userinfo):
    return backend.url.replace("//workline@", f"//{userinfo}@")


def shown(caught):
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "rest", ["u:hun@ter2@h/d", "u:hun/ter2@h/d", "u:hun%ter2@h/d", "h/d?password=hunter2&nope=1"]
)
def test_a_bad_url_is_refused_without_its_password(rest):
    with pytest.raises(UsageError, match="not a PostgreSQL URL") as caught:
        open_driver(f"postgresql://{rest}", "workline")
    assert "ter2" not in shown(caught)


def test_a_wrong_password_or_database_is_lasting(backend, admin, open_on):
    user, wrong = backend.namespace, "hunter2"
    admin.execute(f"CREATE ROLE {user} LOGIN SUPERUSER PASSWORD 'p@ss'")
    rules = backend.server.folder / "data" / "pg_hba.conf"
    rules.write_text(f"host all {user} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    admin.execute("SELECT pg_reload_conf()")

    def refusal():
        try:
            open_on(as_user(backend, f"{user}:{wrong}")).stats()
        except BackendError as error:
            return error
        return None

    error = wait_until(refusal)
    assert type(error) is BackendError
    assert "password authentication failed" in str(error)
    assert wrong not in "".join(traceback.format_exception(error))
    assert open_on(as_user(backend, f"{user}:p%40ss")).stats() == {}
    with pytest.raises(BackendError, match='"postgresx" does not exist') as caught:
        open_on(f"{backend.url}x").stats()
    assert caught.type is BackendError


def test_a_user_who_may_not_create_tables_works_on_the_printed_ones(
    backend, admin, open_on, connect, capsys
):
    user = backend.namespace
    admin.execute(f"CREATE ROLE {user} LOGIN")
    q = DriverQueue(open_on(as_user(backend, user)))
    with pytest.raises(BackendError, match="workline schema --grant"):
        q.put("a")
    print_schema(backend.namespace, [user])
    admin.execute(capsys.readouterr().out)
    q.put("a")
    q.driver.put_within(connect(as_user(backend, user), autocommit=True), [single("b", key="k")])
    assert q.drain() == ["a", "b"]


def test_a_newer_format_is_refused(q, admin, schema):
    q.put("a")
    admin.execute(f"UPDATE {schema}.format SET version = 2")
    q.driver.close()
    with pytest.raises(BackendError, match=r"format 2.*Upgrade workline"):
        q.put("b")


def test_dropped_tables_are_made_again(q, admin, schema):
    q.put("a")
    admin.execute(f"DROP SCHEMA {schema} CASCADE")
    q.put("b")
    assert q.drain() == ["b"]


def test_long_and_similar_namespaces_stay_apart(backend, open_on):
    stem = backend.namespace.ljust(63, "x")
    spaces = [f"{stem}a", f"{stem}A", f"{backend.namespace}.a-b", f"{backend.namespace}.A-b"]
    queues = [DriverQueue(open_on(backend.url, namespace)) for namespace in spaces]
    for queue, namespace in zip(queues, spaces, strict=True):
        queue.put(namespace)
    assert [queue.drain() for queue in queues] == [[namespace] for namespace in spaces]


ODD = ["\0", "\1", "\x010", "\\u0000", '"{,}\\', "NULL", "'; --", "$1 ? %s é😀"]


def test_any_text_is_stored_as_it_is(q, connect):
    connection = connect(autocommit=True, client_encoding="LATIN1")
    for text in ODD:
        q.put_one(text, key=text, slot=text, group=text)
        q.driver.put_within(connection, [single(f"{text}2", key=text)])
        q.driver.note(text, text, b"\0\xff", LONG)
    for text in ODD:
        entry = q.driver.find(text).entry
        assert [entry.id, entry.key, entry.slot, entry.group] == [text] * 4
        assert q.driver.notes(text, text) == {text: b"\0\xff"}
    assert q.drain() == [*ODD, *(f"{text}2" for text in ODD)]


def test_sends_are_synced_where_the_default_is_not_to(backend, open_on, admin, connect, schema):
    url = f"{backend.url}?options=-csynchronous_commit%3Doff"
    q = DriverQueue(open_on(url))
    q.stats()
    admin.execute(f"""
        CREATE TABLE {schema}.seen (setting text);
        CREATE FUNCTION {schema}.see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO {schema}.seen VALUES (current_setting('synchronous_commit')); RETURN NULL;
        END $$""")
    for table in ("messages", "inbox"):
        admin.execute(
            f"CREATE CONSTRAINT TRIGGER see AFTER INSERT ON {schema}.{table} "
            f"INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {schema}.see()"
        )
    q.put("a")
    q.put_one("b")
    with connect(url) as connection:
        q.driver.put_within(connection, [run("c")])
    assert admin.execute(f"SELECT * FROM {schema}.seen").fetchall() == [("on",)] * 3


@pytest.mark.parametrize("send", [DriverQueue.put, DriverQueue.put_one])
def test_a_send_replaces_a_stale_connection_and_is_never_stored_twice(
    backend, cleanup, open_on, admin, schema, send
):
    proxy = cleanup.enter_context(Proxy(backend.server))
    q = DriverQueue(open_on(f"{proxy.url}?application_name={backend.namespace}"))
    send(q, "a")
    admin.execute(
        "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = %s",
        [backend.namespace],
    )
    proxy.cut()
    send(q, "b")
    proxy.drop_reply(schema.encode())  # The channel that is notified after the commit.
    with pytest.raises(Unavailable):
        send(q, "c")
    assert q.drain() == ["a", "b", "c"]


def test_every_call_ends_while_the_server_is_frozen(cleanup, open_on, monkeypatch):
    server = cleanup.enter_context(PostgresServer())
    queues = [DriverQueue(open_on(server.url)) for _ in range(4)]
    for q in queues[1:]:
        q.stats()
    calls = [
        queues[0].stats,
        queues[1].claim,
        lambda: queues[2].put("a"),
        lambda: queues[3].put("x" * 2**24),
    ]
    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.setattr("workline.drivers.postgres.driver.PATIENCE", 0.5)
        server.freeze()
        errors = [future.exception(30) for future in [pool.submit(call) for call in calls]]
        server.thaw()
    assert [type(error) for error in errors] == [Unavailable] * 4
    queues[1].put("b")
    assert "b" in queues[1].drain()


STALLING = """
import os, signal, sys
from workline.drivers import open_driver
from workline.drivers.records import Entry
from workline.drivers.sql.driver import Access, store

stalls = [signal.SIGSTOP]

def work(ledger):
    store(ledger, [Entry("q", b"stalled", id="stalled", key="k")])
    if stalls:
        print("holding", flush=True)
        os.kill(os.getpid(), stalls.pop())

open_driver(*sys.argv[1:]).transact(Access.SYNC, work)
"""


def test_a_stopped_client_loses_its_locks_and_then_tries_again(backend, q, cleanup):
    client = cleanup.enter_context(Process.python("-c", STALLING, backend.url, backend.namespace))
    client.wait_for("holding")
    q.put("plain")
    q.put_one("other key", key="j")
    q.put_one("same key", key="k")
    client.signal(signal.SIGCONT)
    assert client.wait() == 0, client.output
    assert q.drain() == ["plain", "other key", "same key", "stalled"]
