"""The ceiling on SQLite: synced sends, and claims that move a range of rows into one."""

import sqlite3

from benchmarks.contenders.bare import encode_all, handle_all
from benchmarks.job import BATCH, Order
from benchmarks.meter import JOB

db = sqlite3.connect(JOB.path)
db.executescript("""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS ready (id INTEGER PRIMARY KEY, body BLOB);
    CREATE TABLE IF NOT EXISTS claimed (bodies BLOB);
""")


def send(order_id: int, email: str) -> None:
    send_many([(order_id, email)])


def send_many(orders: list[Order]) -> None:
    with db:
        db.executemany("INSERT INTO ready (body) VALUES (?)", zip(encode_all(orders)))


def exchange() -> list[bytes]:
    with db:
        db.execute("DELETE FROM claimed")
        rows = db.execute("SELECT id, body FROM ready ORDER BY id LIMIT ?", [BATCH]).fetchall()
        if bodies := [body for _, body in rows]:
            db.execute("DELETE FROM ready WHERE id <= ?", [rows[-1][0]])
            db.execute("INSERT INTO claimed VALUES (?)", [b"\n".join(bodies)])
    return bodies


def work() -> None:
    db.execute("PRAGMA synchronous = NORMAL")  # a lost claim or ack is only a redelivery
    while bodies := exchange():
        handle_all(bodies)
