"""What is special to SQLite about sending within a transaction."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.kinds.embedded import KINDS
from tests.support.queues import run, single
from workline.drivers.sqlite.joining import has_wal_reset_bug
from workline.errors import Unavailable


@pytest.fixture
def backend(tmp_path):
    return KINDS[1].backend(tmp_path)


@pytest.fixture
def connect(driver, cleanup):
    return lambda **options: cleanup.enter_context(closing(sqlite3.connect(driver.path, **options)))


@pytest.mark.parametrize("level", [None, "", "DEFERRED", "IMMEDIATE", "EXCLUSIVE"])
def test_any_kind_of_connection_works_and_keeps_its_settings(q, connect, level):
    connection = connect(isolation_level=level, detect_types=sqlite3.PARSE_DECLTYPES)
    connection.row_factory, connection.text_factory = lambda _, row: {"row": row}, bytes
    for name in "ab":
        q.driver.put_within(connection, [single(name, key="k")])
    assert connection.in_transaction == (level is not None)
    assert connection.execute("SELECT 'x'").fetchone() == {"row": (b"x",)}
    connection.commit()
    assert q.counts() == {"ready": 1, "blocked": 1}


def test_first_use_works_in_the_middle_of_a_query(q, connect):
    connection = connect(isolation_level=None)
    connection.executescript("CREATE TABLE t (n); INSERT INTO t VALUES ('a'), ('b'), ('c'); BEGIN")
    for (name,) in connection.execute("SELECT n FROM t"):
        q.driver.put_within(connection, [run(name)])
    connection.commit()
    assert q.drain() == ["a", "b", "c"]


def test_a_transaction_that_cannot_write_is_told_how_to(q, connect):
    q.put("a")
    connection = connect()
    connection.execute("BEGIN")
    connection.execute("SELECT * FROM sqlite_master").fetchall()
    q.put("b")
    with pytest.raises(Unavailable, match="BEGIN IMMEDIATE"):
        q.driver.put_within(connection, [run("c")])
    assert connection.in_transaction
    assert q.drain() == ["a", "b"]


@pytest.mark.parametrize(("before", "after"), [(1000, 10_000), (0, 0), (50, 50)])
def test_only_a_default_checkpoint_is_put_off(q, connect, before, after):
    connection = connect(isolation_level=None)
    connection.execute(f"PRAGMA wal_autocheckpoint = {before}")
    q.driver.put_within(connection, [run("a")])
    expected = after if has_wal_reset_bug(sqlite3.sqlite_version_info) else before
    assert connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (expected,)


def test_which_versions_have_the_wal_reset_bug():
    assert all(map(has_wal_reset_bug, [(3, 40, 1), (3, 44, 5), (3, 45, 0), (3, 50, 6), (3, 51, 2)]))
    assert not any(map(has_wal_reset_bug, [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]))
