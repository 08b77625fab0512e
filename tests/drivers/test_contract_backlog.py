"""Every driver: looking at stored messages, and changing them."""

import time

import pytest
from msgspec.structs import replace

from tests.support.queues import LONG, names, run, single
from tests.support.waiting import wait_until
from workline.drivers.records import STATES, Entry, Page, Stats


def part(row, start, count):
    """Name a part of a scanned run."""
    data = b"\n".join(row.entry.data.split(b"\n")[start : start + count])
    return replace(row, entry=replace(row.entry, data=data, count=count), seq=row.seq + start)


def test_stats_list_the_queues_that_were_used_and_reading_adds_none(q):
    assert q.stats() == Stats()
    assert [q.driver.scan("q", state) for state in STATES] == [Page([], None)] * len(STATES)
    assert q.driver.stats() == {}
    q.put("a")
    q.drain()
    q.driver.pause("paused", LONG)
    q.driver.configure("configured", "override", Stats().override)
    assert set(q.driver.stats()) == {"q", "paused", "configured"}
    assert q.driver.stats([]) == {}


@pytest.mark.needs("exact_times")
def test_oldest_age_is_of_ready_messages_of_any_priority(q):
    q.put_one("delayed", delay=LONG)
    assert q.stats().oldest_age == 0
    start = time.time()
    q.put("old")
    wait_until(lambda: q.stats().oldest_age > 0.1)
    q.put("urgent", priority=1)
    assert 0.1 < q.stats().oldest_age < time.time() - start + 0.01
    claim = q.claim()
    assert q.stats().oldest_age == 0
    q.give_back(claim)
    assert q.stats().oldest_age > 0.1


def test_scan_and_find_agree_on_each_state(q):
    q.driver.put([single("failed"), single("claimed"), single("ready")])
    q.put_one("delayed", delay=LONG)
    q.fail(q.claim(2), "failed")
    for state in ("ready", "delayed", "claimed", "failed"):
        [row] = q.rows(state)
        found = q.driver.find(state)
        assert (row.state, row.entry.id, row.entry.failed) == (state, state, state == "failed")
        assert (found.state, found.seq, found.entry.data) == (state, row.seq, state.encode())
    assert q.driver.find("unknown") is None


@pytest.mark.needs("latest_by", "send_group")
def test_a_row_gives_back_its_entry(q):
    entry = single("a", priority=-4, key="k", slot="s", hold=2.5, group="g", history=b"h")
    q.driver.put([entry])
    assert q.driver.find("a").entry == q.rows("ready")[0].entry == entry


@pytest.mark.needs("exact_times")
def test_since_includes_the_first_delay_and_no_retry(q):
    before = time.time()
    q.driver.put([single("later", delay=LONG), run("now")])
    after = time.time()
    since = q.rows("ready")[0].since
    assert before - 0.01 <= since <= after + 0.01
    q.retry(q.claim(), delay=LONG)
    later, retried = q.driver.find("later"), q.driver.find("now")
    assert (later.since - LONG, retried.since) == pytest.approx((since, since), abs=0.01)
    assert LONG - 100 < retried.entry.delay <= LONG + 0.01


@pytest.mark.parametrize("limit", [1, 4, 100])
@pytest.mark.parametrize("state", ["ready", "failed", "claimed"])
def test_pages_cover_a_state_once(q, state, limit):
    q.driver.put([single(f"m{n}", priority=n % 3 - 1) for n in range(20)])
    if state != "ready":
        claims = [q.claim(7) for _ in range(3)]
        assert all(q.fail(claim) for claim in claims if state == "failed")
    assert len(q.driver.scan("q", state, limit=limit).rows) <= limit
    expected = [f"m{n}" for start in (2, 1, 0) for n in range(start, 20, 3)]
    listed = q.listed(state, limit=limit)
    assert sorted(listed) == sorted(expected) if state == "claimed" else listed == expected


@pytest.mark.needs("lifo")
def test_a_scan_follows_lifo(q):
    q.limit(lifo=True)
    q.driver.put([single("urgent", priority=1), *map(single, "abc")])
    assert q.listed("ready", limit=1) == ["urgent", "c", "b", "a"]


def test_a_cursor_survives_the_deletion_of_its_page(q):
    q.driver.put([single(f"m{n}") for n in range(10)])
    cursor, deleted = "", 0
    while cursor is not None:
        page = q.driver.scan("q", "ready", cursor, 3)
        deleted += q.driver.change(page.rows, "delete")
        cursor = page.cursor
    assert (deleted, q.counts()) == (10, {})


def test_a_page_is_bounded_in_bytes(q):
    for n in range(20):
        q.driver.put([Entry("q", b"x" * 2**20, id=f"m{n}")])
    page = q.driver.scan("q", "ready")
    assert 0 < len(page.rows) < 20
    assert len(q.rows("ready")) == 20
    assert q.driver.change(q.rows("ready"), "delete") == 20


def test_containing_is_a_literal_filter(q, backend):
    q.driver.put([*map(single, ["abc", "A.C%", "a.c_"]), run("x", "a.c%"), single("z")])
    row = ["x", "a.c%"] if backend.kind.supports("runs") else ["a.c%"]
    assert q.listed("ready", limit=1, containing=b"a.c%") == row


def test_a_scan_makes_due_messages_ready(q):
    q.put_one("a", delay=0.02)
    wait_until(lambda: q.counts() == {"ready": 1})
    assert (q.listed("delayed"), q.listed("ready")) == ([], ["a"])


def test_retry_clears_the_history_of_failed_messages_only(q):
    q.put("failed", "delayed", "ready")
    claim = q.claim(2)
    q.fail(claim, "failed")
    q.retry(claim, "delayed", delay=LONG, history=b"kept")
    rows = q.rows("failed") + q.rows("delayed") + q.rows("ready")
    assert [q.driver.change(rows, "retry") for _ in range(2)] == [2, 0]
    claim = q.claim()
    assert names(claim) == ["failed", "delayed", "ready"]
    assert [piece.history for piece in claim.pieces] == [b"", b"kept", b""]


@pytest.mark.needs("runs")
def test_part_of_a_run_can_be_deleted_or_moved(q, other):
    q.put(*"abcdefg", priority=2)
    other.put("z")
    [row] = q.rows("ready")
    assert q.driver.change([part(row, 1, 2)], "delete") == 2
    assert q.driver.change([part(row, 4, 2)], "move", "other") == 2
    assert (q.counts(), other.counts()) == ({"ready": 3}, {"ready": 3})
    assert (q.drain(), other.drain()) == (list("adg"), list("efz"))


@pytest.mark.parametrize("change", ["delete", "move"])
def test_a_change_skips_what_was_claimed_or_changed_state_since_the_scan(q, other, change):
    q.put(*"abcde")
    rows = q.rows("ready")
    claim = q.claim(3)
    q.give_back(claim, "a")
    q.fail(claim, "b")
    assert q.driver.change(rows + q.rows("claimed"), change, "other") == 3
    assert q.counts() == {"failed": 1, "claimed": 1}
    assert other.drain() == (list("ade") if change == "move" else [])


def test_a_move_goes_to_the_end_and_keeps_history_delay_and_failure(q, other):
    q.driver.put([single("a", history=b"h"), single("b", delay=LONG)])
    q.put_one("c", failed=True, history=b"why")
    other.put("first")
    assert [q.change(name, "move", "other") for name in "abc"] == [1, 1, 1]
    assert (q.counts(), other.listed("ready")) == ({}, ["first", "a"])
    a, b, c = (q.driver.find(name).entry for name in "abc")
    assert a == single("a", "other", history=b"h")
    assert (b.queue, b.delay) == ("other", pytest.approx(LONG, abs=100))
    assert c == single("c", "other", failed=True, history=b"why")


def test_a_deleted_id_is_no_longer_indexed(q, backend):
    q.put_one("a", delay=LONG)
    assert q.change("a", "delete") == 1
    assert (q.driver.find("a"), q.counts()) == (None, {})
    if backend.kind.supports("exact_counters"):
        assert q.stats().done == 0
    assert q.driver.change([], "delete") == 0
