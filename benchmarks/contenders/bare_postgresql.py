"""The ceiling on PostgreSQL: `COPY` in, and one statement that acks and claims."""

import psycopg

from benchmarks.contenders.bare import encode, encode_all, handle_all
from benchmarks.job import BATCH, Order
from benchmarks.meter import JOB

EXCHANGE = f"""
WITH acked AS (DELETE FROM claimed),
taken AS (
    DELETE FROM ready WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM ready WHERE id > %s ORDER BY id LIMIT {BATCH} FOR UPDATE SKIP LOCKED
    )) RETURNING id, body
)
INSERT INTO claimed SELECT max(id), array_agg(body) FROM taken RETURNING last, bodies
"""

db = psycopg.connect(JOB.url, autocommit=True).cursor(binary=True)


def connect() -> None:
    db.execute("CREATE TABLE IF NOT EXISTS ready (id bigserial PRIMARY KEY, body bytea)")
    db.execute("CREATE TABLE IF NOT EXISTS claimed (last bigint, bodies bytea[])")
    db.execute("ALTER TABLE claimed ALTER bodies SET STORAGE EXTERNAL")  # don't compress


def send(order_id: int, email: str) -> None:
    db.execute("INSERT INTO ready (body) VALUES (%s)", [encode(order_id, email)])


def send_many(orders: list[Order]) -> None:
    with db.copy("COPY ready (body) FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(["bytea"])
        for row in zip(encode_all(orders)):
            copy.write_row(row)


def work() -> None:
    db.execute("SET synchronous_commit = off")  # a lost claim or ack is only a redelivery
    last = 0
    while last is not None:
        [(last, bodies)] = db.execute(EXCHANGE, [last])
        handle_all(bodies or [])
