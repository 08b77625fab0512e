import pytest

from tests.support.queues import DriverQueue, single
from workline.drivers.memory import MemoryDriver
from workline.operations.changes import CHANGEABLE, apply
from workline.operations.selection import Filter, Selection


def select(driver, *states, **wanted):
    return Selection(driver, ["q"], Filter(states=states, **wanted))


@pytest.mark.needs("ordered_by")
def test_a_move_keeps_each_keys_order_across_pages_and_priorities(driver):
    names = [f"{key}{number:03}" for number in range(150) for key in "ab"]
    driver.put([single(n, key=n[0], priority=at % 3) for at, n in enumerate(names)])
    assert apply(select(driver, *CHANGEABLE["move"]), "move", "other") == 300
    assert DriverQueue(driver).counts() == {}
    moved = DriverQueue(driver, "other").drain()
    assert sorted(moved, key=lambda name: name[0]) == sorted(names)


@pytest.mark.needs("lifo")
def test_a_move_from_a_lifo_queue_keeps_the_order_sent(driver):
    queue = DriverQueue(driver)
    queue.limit(lifo=True)
    queue.put("a", "b")
    queue.put_one("c")
    apply(select(driver, "ready"), "move", "other")
    assert DriverQueue(driver, "other").drain() == ["a", "b", "c"]


@pytest.mark.needs("ordered_by")
def test_deleting_heads_spares_the_messages_that_they_release(driver):
    driver.put([single(f"{key}-{n}", key=str(key)) for key in range(30) for n in range(2)])
    assert apply(select(driver, "ready"), "delete") == 30
    assert DriverQueue(driver).listed("ready") == [f"{key}-1" for key in range(30)]


@pytest.mark.needs("ordered_by", "send_group")
def test_deleting_every_state_leaves_nothing(driver):
    driver.put([single(str(n), key="k", group="gate") for n in range(50)])
    driver.put([single("gate", gate=True)])
    assert apply(select(driver, *CHANGEABLE["delete"]), "delete") == 51
    assert DriverQueue(driver).counts() == {}


def test_a_change_ends_however_fast_messages_arrive():
    queue = DriverQueue(MemoryDriver())
    queue.driver.put([single(str(n)) for n in range(600)])
    selection = select(queue.driver, "ready")
    selection.progress = lambda *_: queue.put(*["new"] * 1000)
    assert apply(selection, "delete") == 600
    assert set(queue.listed("ready")) == {"new"}


def test_a_change_spares_what_has_joined_a_run_since_the_selection(driver):
    queue = DriverQueue(driver)
    old, new = (f'[1,"{name}","",0]' for name in ("old", "new"))
    queue.put(old)
    selection = select(driver, "ready")
    queue.put(new)
    assert apply(selection, "delete") == 1
    assert queue.listed("ready") == [new]


def test_age_is_counted_from_the_send():
    queue = DriverQueue(MemoryDriver())
    queue.put_one("old")
    queue.driver.advance(7200)
    queue.put_one("new")
    assert [r.entry.id for r in select(queue.driver, "ready", older_than=3600).rows()] == ["old"]
    assert [r.entry.id for r in select(queue.driver, "ready", newer_than=3600).rows()] == ["new"]
