"""`connection=` with SQLAlchemy's sessions and connections, and with async libraries' own."""

import asyncio
import inspect
import sqlite3
from contextlib import closing

import aiosqlite
import asyncpg
import psycopg
import psycopg2
import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.ext.asyncio import (
    AsyncSession,
    async_scoped_session,
    async_sessionmaker,
    create_async_engine,
)
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from tests.support.kinds import KINDS
from workline import Message, UsageError

PLAIN = ["sqlite+pysqlite", "postgresql+psycopg", "postgresql+psycopg2"]
ASYNC = ["sqlite+aiosqlite", "postgresql+psycopg_async", "postgresql+asyncpg"]


class Receipt(Message, unique_by="text"):
    text: str


@pytest.fixture
def backend(dialect, tmp_path, common_server):
    [kind] = [kind for kind in KINDS if kind.name == dialect[:8].partition("+")[0]]
    return kind.backend(tmp_path, kind.server and common_server(kind.server))


@pytest.fixture
def url(backend, dialect):
    return f"{dialect}://{backend.url.partition('://')[2]}"


def stored(app):
    return [each.value["text"] for each in app.queue("default").peek()]


async def ended(result):
    return await result if inspect.isawaitable(result) else result


@pytest.mark.parametrize("way", ["connection", "session", "scoped"])
@pytest.mark.parametrize("dialect", PLAIN + ASYNC)
def test_a_send_is_committed_or_rolled_back_with_sqlalchemy(app, url, dialect, way):
    async def main():
        if dialect in ASYNC:
            engine = create_async_engine(url)
            scoped = async_scoped_session(async_sessionmaker(engine), asyncio.current_task)
            session = AsyncSession(engine)
        else:
            engine = create_engine(url)
            scoped, session = scoped_session(sessionmaker(engine)), Session(engine)
        db = {"session": session, "scoped": scoped}.get(way) or await ended(engine.connect())
        send = app.asend if dialect in ASYNC else app.send
        await ended(send(Receipt("undone"), connection=db))
        await ended(db.rollback())
        first = await ended(send(Receipt("100% :kept"), connection=db))
        ids = await app.asend_many([Receipt("100% :kept"), Receipt("too")], connection=db)
        savepoint = await ended(db.begin_nested())
        await app.asend(Receipt("undone within"), connection=db)
        await ended(savepoint.rollback())
        await ended(db.commit())
        await ended(db.close())
        await ended(engine.dispose())
        assert ids[0] == first

    asyncio.run(main())
    assert stored(app) == ["100% :kept", "too"]


@pytest.mark.parametrize("dialect", PLAIN)
def test_in_autocommit_it_is_stored_at_once(app, url):
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as db:
        app.send(Receipt("now"), connection=db)
        assert stored(app) == ["now"]
    for wrong, why in ((db, "closed"), (engine, r"not sqlalchemy\S+Engine")):
        with pytest.raises(UsageError, match=why):
            app.send(Receipt("never"), connection=wrong)
    engine.dispose()


@pytest.mark.parametrize("dialect", ASYNC)
def test_an_async_session_needs_asend_and_the_queues_database(app, url):
    async def main():
        other = url.replace("workline.db", "other.db")
        engine = create_async_engine(other if other != url else url[:-8] + "template1")
        async with AsyncSession(engine) as session:
            with pytest.raises(UsageError, match="asend"):
                app.send(Receipt("never"), connection=session)
            with pytest.raises(UsageError, match="send after your commit"):
                await app.asend(Receipt("never"), connection=session)
            assert await session.scalar(text("SELECT 1")) == 1
        await engine.dispose()

    asyncio.run(main())


@pytest.mark.parametrize("dialect", [*ASYNC, "postgresql+psycopg2"])
def test_a_librarys_own_connection(app, backend, dialect):
    async def main():
        library = dialect.partition("+")[2]
        connect = {
            "aiosqlite": lambda url: aiosqlite.connect(url.removeprefix("sqlite:///")),
            "psycopg_async": psycopg.AsyncConnection.connect,
            "asyncpg": asyncpg.connect,
            "psycopg2": psycopg2.connect,
        }[library]
        db = await ended(connect(backend.url))
        for end in ("rollback", "commit"):
            transaction = db
            if library == "asyncpg":
                await (transaction := db.transaction()).start()
            await app.asend(Receipt(end), connection=db)
            await ended(getattr(transaction, end)())
        await ended(db.close())

    asyncio.run(main())
    assert stored(app) == ["commit"]


@pytest.mark.parametrize("dialect", PLAIN + ASYNC)
def test_the_loop_goes_on_while_a_send_waits_for_a_lock(app, backend, url, dialect):
    app.send(Receipt("first"))
    if backend.server:
        holder = psycopg.connect(backend.url)
        [(table,)] = holder.execute(
            "SELECT oid::regclass::text FROM pg_class WHERE oid::regclass::text LIKE %s",
            [f"%{backend.namespace}%inbox"],
        )
        holder.execute(f"LOCK TABLE {table}")
    else:
        holder = sqlite3.connect(backend.url.removeprefix("sqlite:///"))
        holder.execute("BEGIN IMMEDIATE")

    async def main():
        engine = (create_async_engine if dialect in ASYNC else create_engine)(url)
        db = await ended(engine.connect())
        sending = asyncio.create_task(app.asend(Receipt("second"), connection=db))
        assert not (await asyncio.wait([sending], timeout=0.05))[0]
        holder.rollback()
        await sending
        for step in (db.commit, db.close, engine.dispose):
            await ended(step())

    with closing(holder):
        asyncio.run(main())
    assert stored(app) == ["first", "second"]


@pytest.mark.parametrize("dialect", ["sqlite+pysqlite"])
def test_a_connection_that_is_bound_to_the_loops_thread_is_refused(app, backend):
    db = sqlite3.connect(backend.url.removeprefix("sqlite:///"))
    with closing(db), pytest.raises(UsageError, match="check_same_thread=False"):
        asyncio.run(app.asend(Receipt("never"), connection=db))


@pytest.mark.parametrize("dialect", ["sqlite+pysqlite"])
def test_a_cancelled_send_cannot_outlive_the_rollback(app, backend):
    path = backend.url.removeprefix("sqlite:///")
    app.send(Receipt("first"))

    async def main(holder, db):
        holder.execute("BEGIN IMMEDIATE")
        sending = asyncio.create_task(app.asend(Receipt("undone"), connection=db))
        await asyncio.sleep(0)
        sending.cancel()
        assert not (await asyncio.wait([sending], timeout=0.05))[0]
        holder.rollback()
        await asyncio.wait([sending])
        db.rollback()
        assert sending.cancelled()

    db = sqlite3.connect(path, check_same_thread=False)
    with closing(db), closing(sqlite3.connect(path)) as holder:
        asyncio.run(main(holder, db))
        db.commit()
    assert stored(app) == ["first"]
