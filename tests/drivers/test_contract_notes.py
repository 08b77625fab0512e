"""Every driver: notes, and the marks that make a put happen once."""

from math import inf

import pytest

from tests.support.queues import LONG, run
from tests.support.waiting import wait_until
from workline.drivers.records import Mark


def test_notes_are_kept_by_kind_and_name(driver):
    driver.note("kind", "a", b"old", inf)
    driver.note("kind", "a", b"\x00\xff\n", LONG)
    driver.note("kind", "b:*é", b"", inf)
    driver.note("kind:b", "*é", b"apart", inf)
    assert driver.notes("kind") == {"a": b"\x00\xff\n", "b:*é": b""}
    assert driver.notes("kind", "b:*é") == {"b:*é": b""}
    assert driver.notes("kind", "b") == driver.notes("kin") == {}
    driver.note("kind", "a", b"", 0)
    assert list(driver.notes("kind")) == ["b:*é"]


def test_a_note_expires_by_its_latest_keep(driver):
    for name, first, second in [("extended", 0.01, inf), ("cut short", inf, 0.05)]:
        driver.note("kind", name, b"1", first)
        driver.note("kind", name, b"2", second)
    wait_until(lambda: driver.notes("kind", "cut short") == {})
    assert driver.notes("kind") == {"extended": b"2"}
    driver.abandoned()
    assert driver.notes("kind") == {"extended": b"2"}


@pytest.mark.needs("schedule")
def test_a_put_happens_only_for_a_higher_mark(q):
    for name, number in zip("abcde", (9, 9, 10, 2, 11), strict=True):
        assert q.driver.put([run(name)], Mark("tick", "daily", number)) == {}
    q.driver.put([run("f")], Mark("tick", "hourly", 0))
    assert q.drain() == list("acef")
    assert q.driver.notes("tick") == {"daily": b"11", "hourly": b"0"}


@pytest.mark.needs("schedule")
def test_a_mark_keeps_every_digit_of_a_time_in_microseconds(q):
    for name, number in [("a", 1_800_000_000_000_001), ("b", 1_800_000_000_000_002)]:
        q.driver.put([run(name)], Mark("tick", "t", number))
    assert (q.drain(), q.driver.notes("tick")) == (["a", "b"], {"t": b"1800000000000002"})


@pytest.mark.needs("schedule")
def test_a_mark_needs_no_entries(q):
    q.driver.put([], Mark("tick", "t", 5))
    q.driver.put([run("a")], Mark("tick", "t", 5))
    assert q.counts() == {}


@pytest.mark.needs("schedule")
def test_an_expired_mark_stops_nothing(q):
    q.driver.put([run("a")], Mark("tick", "t", 5, keep=0.02))
    wait_until(lambda: not q.driver.notes("tick"))
    q.driver.put([run("b")], Mark("tick", "t", 1))
    assert q.drain() == ["a", "b"]
