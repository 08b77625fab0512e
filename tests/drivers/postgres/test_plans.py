"""PostgreSQL reads only the rows that a call needs, whatever its statistics say."""

import pytest

from tests.support.queues import LONG, DriverQueue, run, single
from tests.support.waiting import wait_until

BACKLOG = 3000


@pytest.mark.parametrize("analyzed", ["never", "when empty", "when full"])
@pytest.mark.parametrize("lifo", [False, True], ids=["fifo", "lifo"])
def test_no_call_reads_the_backlog(backend, open_on, admin, schema, analyzed, lifo):
    q = DriverQueue(open_on(f"{backend.url}?application_name={schema}"))
    q.limit(lifo=lifo)
    admin.execute(f"ALTER TABLE {schema}.messages SET (autovacuum_enabled = off)")

    def rows_read():
        q.driver.close()  # A session reports its counts as it ends.
        sessions = "SELECT FROM pg_stat_activity WHERE application_name = %s"
        wait_until(lambda: not admin.execute(sessions, [schema]).rowcount)
        return admin.execute(
            "SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i "
            "WHERE i.relid = t.relid) FROM pg_stat_user_tables t WHERE relid = %s::regclass",
            [f"{schema}.messages"],
        ).fetchone()[0]

    if analyzed == "when empty":
        q.put("gone")
        admin.execute(f"DELETE FROM {schema}.messages")
        admin.execute(f"ANALYZE {schema}.messages")
    for fields in ({"key": "hot"}, {"delay": LONG}, {"group": "big"}):
        q.driver.put([single(f"{fields}{n}", **fields) for n in range(BACKLOG)])
    q.driver.put([single(f"u{n}", slot=f"s{n}") for n in range(BACKLOG)])
    if analyzed == "when full":
        admin.execute(f"ANALYZE {schema}.messages")
    before = rows_read()

    first = {"priority": 1}
    q.driver.put([run("a", "b", **first), single("c", key="hot"), single("d", slot="s", **first)])
    q.driver.put([single("e", key="k", slot="t", **first), single("f", group="g", **first)])
    q.driver.put([single("g", gate=True), single("h", delay=1e-6), single("big", gate=True)])
    for settle in (q.retry, q.give_back, q.fail, q.ack, q.ack, q.ack):
        assert settle(q.claim(3))
    q.stats()
    for state in ("ready", "delayed", "blocked"):
        q.driver.scan("q", state, limit=5)
    assert q.change("c", "move", "other") == 1
    assert 0 < rows_read() - before < BACKLOG / 3
