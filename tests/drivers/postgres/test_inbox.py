"""What is special to PostgreSQL about sending within a transaction."""

import psycopg
import pytest
from psycopg.rows import dict_row

from tests.support.queues import LONG, run, single
from workline.errors import UsageError


def test_an_open_transaction_holds_up_nobody(q, connect):
    connection = connect()
    kinds = [{"key": "k"}, {"slot": "s"}, {"key": "l", "slot": "l"}]
    q.put_one("head", key="k")
    q.driver.put_within(connection, [single(f"late{n}", **kind) for n, kind in enumerate(kinds)])
    q.put("plain")
    q.driver.put([single(f"early{n}", **kind) for n, kind in enumerate(kinds)])
    assert sorted(q.drain()) == ["early0", "early1", "early2", "head", "plain"]
    connection.commit()
    assert q.drain() == ["late0", "late1", "late2"]


def test_of_two_open_transactions_one_takes_the_slot(q, connect):
    connections = [connect(), connect()]
    for name, connection in zip("ab", connections, strict=True):
        q.driver.put_within(connection, [single(name, slot="s")])
    for connection in connections:
        connection.commit()
    assert q.drain() == ["a"]


@pytest.mark.parametrize("level", ["REPEATABLE_READ", "SERIALIZABLE"])
def test_an_old_snapshot_loses_nothing(q, connect, level):
    q.driver.put([single("head", key="k"), single("holder", slot="s")])
    connection = connect(row_factory=dict_row, cursor_factory=psycopg.RawCursor)
    connection.isolation_level = psycopg.IsolationLevel[level]
    connection.execute("SELECT 1")
    q.drain()
    q.driver.put_within(connection, [single("a", key="k"), single("b", slot="s")])
    connection.commit()
    assert q.drain() == ["a", "b"]


def test_first_use_works_in_a_snapshot_from_before_the_tables(q, connect):
    with connect() as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("SELECT 1")
        q.driver.put_within(connection, [single("a", slot="s")])
    assert q.drain() == ["a"]


def test_a_long_inbox_is_counted_and_keeps_its_order(q, connect):
    sent = [str(n) for n in range(2500)]
    with connect() as connection:
        q.driver.put_within(connection, [*map(run, sent), single("later", delay=LONG)])
    q.put("plain")
    assert q.stats().sent == 2502
    q.put_one("last")
    assert q.drain() == [*sent, "plain", "last"]


def test_a_refused_statement_leaves_the_transaction_usable(q, connect):
    connection = connect()
    connection.read_only = True
    with pytest.raises(UsageError, match="read-only"):
        q.driver.put_within(connection, [run("a")])
    assert connection.execute("SELECT 1").fetchone() == (1,)


def test_a_failed_transaction_is_refused(q, connect):
    connection = connect()
    with pytest.raises(psycopg.DataError):
        connection.execute("SELECT 1 / 0")
    with pytest.raises(UsageError, match="Roll it back"):
        q.driver.put_within(connection, [run("a")])
