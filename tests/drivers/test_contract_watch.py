"""Every driver: a hint comes whenever a waiting consumer could find work sooner than it was told.

Each case sets up a queue that gives no claim, and returns the step that must wake its watcher.
"""

import select
import sys
from contextlib import closing
from math import inf

import pytest

from tests.support.queues import LONG, DriverQueue, run, single
from tests.support.waiting import wait_until


def hints(watch, seconds):
    """Collect as a consumer does: only once a descriptor is readable."""
    readable, _, _ = select.select(watch.descriptors(), [], [], seconds)
    return set(watch.collect()) if readable else set()


def quiet_watch(q, cleanup, queues=("q",)):
    """Watch a queue that gives no claim, until the hints from before have come."""
    watch = cleanup.enter_context(closing(q.driver.watch(queues)))
    watch.collect()
    assert q.claim() is None
    wait_until(lambda: not hints(watch, 0.03), "the hints to stop")
    return watch


def put(q):
    return lambda: q.put("a")


def put_sooner(q):
    q.put_one("a", delay=2 * LONG)
    return lambda: q.put_one("b", delay=LONG)


def give_back(q):
    q.put("a")
    claim = q.claim()
    return lambda: q.give_back(claim)


def retry_later(q):
    q.put("a")
    claim = q.claim()
    return lambda: q.retry(claim, delay=LONG)


def follow_up(q):
    other = DriverQueue(q.driver, "other")
    other.put("a")
    return lambda: other.ack(other.claim(), follow_ups=[run("b")])


def resume(q):
    q.put("a")
    q.driver.pause("q", inf)
    return lambda: q.driver.pause("q", 0)


def shorten_pause(q):
    resume(q)
    return lambda: q.driver.pause("q", LONG)


def retry_failed(q):
    q.put_one("a", failed=True)
    return lambda: q.change("a", "retry")


def move_in(q):
    q.driver.put([single("a", "other")])
    return lambda: q.change("a", "move", "q")


def fill(q, **limits):
    q.limit(**limits)
    q.put("a", "b")
    return q.claim()


def raise_limit(q):
    fill(q, max_running=1)
    return lambda: q.limit("override", max_running=2)


def free_a_place(q):
    claim = fill(q, max_running=1)
    return lambda: q.fail(claim)


def refund(q):
    claim = fill(q, rate=1, period=LONG)
    return lambda: q.ack(claim, started=False)


def ack_head(q):
    q.driver.put([single("a", key="k"), single("b", key="k")])
    claim = q.claim()
    return lambda: q.ack(claim)


def delete_head(q):
    q.driver.put([single("a", key="k", failed=True), single("b", key="k")])
    return lambda: q.change("a", "delete")


def open_gate(q):
    q.driver.put([single("a", "other", group="then"), single("then", gate=True)])
    return DriverQueue(q.driver, "other").drain


def check_hint(q, cleanup, case):
    step = case(q)
    watch = quiet_watch(q, cleanup)
    step()
    wait_until(lambda: "q" in hints(watch, 0.05), "a hint", timeout=10)


@pytest.mark.parametrize(
    "case",
    [
        put,
        put_sooner,
        give_back,
        retry_later,
        follow_up,
        resume,
        shorten_pause,
        retry_failed,
        move_in,
    ],
)
def test_new_work_is_hinted(q, cleanup, case):
    check_hint(q, cleanup, case)


@pytest.mark.needs("rate", "max_running", "ordered_by", "send_group")
@pytest.mark.parametrize(
    "case", [raise_limit, free_a_place, refund, ack_head, delete_head, open_gate]
)
def test_released_work_is_hinted(q, cleanup, case):
    check_hint(q, cleanup, case)


def test_every_watcher_hears_of_its_own_queues_every_time(q, other, cleanup):
    watches = [quiet_watch(q, cleanup, ["q", "other"]) for _ in range(2)]
    for queue in (q, other, q):
        assert queue.claim() is None
        q.driver.put([run("a", queue=queue.name), run("b", queue="unwatched")])
        for watch in watches:
            heard = set()
            wait_until(lambda w=watch, h=heard, n=queue.name: h.update(hints(w, 0.05)) or n in h)
            assert heard <= {"q", "other"}
        queue.drain()


def test_a_put_in_another_process_is_hinted(shared_backend, q, cleanup, spawn):
    watch = quiet_watch(q, cleanup)
    script = (
        "import sys; from workline.drivers import open_driver, records;"
        "open_driver(*sys.argv[1:]).put([records.Entry('q', b'a')])"
    )
    sender = spawn(sys.executable, "-c", script, shared_backend.url, shared_backend.namespace)
    assert sender.wait() == 0, sender.output
    wait_until(lambda: "q" in hints(watch, 0.05), "a hint")


def test_a_watch_outlives_its_server(private_backend, q, cleanup):
    watch = quiet_watch(q, cleanup)
    private_backend.server.kill()
    wait_until(lambda: (watch.collect(), not watch.descriptors())[1], "its descriptors to go")
    private_backend.server.start()
    wait_until(lambda: (watch.collect(), watch.descriptors())[1], "it to connect again")
    q.driver.close()
    assert q.claim() is None
    q.put("a")
    wait_until(lambda: "q" in hints(watch, 0.05), "a hint")
