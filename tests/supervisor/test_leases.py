"""A live worker keeps its claim, a dead one's comes back, and a recovered claim is fenced."""

import os
import signal

from tests.supervisor.acts import Act
from tests.support.queues import want
from tests.support.waiting import wait_until


def outlast(rig, seconds):
    """Abandon a claim with this lease, and wait for some worker to recover it."""
    rig.app.queue("decoy").put("decoy")
    assert rig.app.driver.exchange("decoy", [], want(1, seconds)).claim
    wait_until(lambda: rig.app.queue("decoy").stats().ready)


def test_a_handler_that_holds_the_gil_keeps_its_claim(each_rig):
    rig = each_rig
    os.mkfifo(rig.folder / "fifo")
    rig.send("long", do="hold_the_gil")
    worker = rig.worker("--workers", 2, "--until-empty", lease=1.5)
    rig.wait_for("start")
    outlast(rig, 2)
    (rig.folder / "fifo").write_text("")
    assert worker.wait() == 0
    assert rig.labels("start") == ["long"]


def test_a_long_handler_keeps_its_claim_with_no_supervisor(rig):
    rig.send("long", do="wait")
    consumer = rig.consumer("run(until_empty=True)", lease=1.5)
    rig.wait_for("start")
    outlast(rig, 2)
    rig.open("long")
    assert consumer.wait() == 0
    assert rig.labels("start") == ["long"]


def test_a_supervisor_recovers_a_killed_worker_without_waiting_for_the_lease(each_rig):
    rig = each_rig
    rig.send("cut short", do="wait")
    rig.send("next")
    worker = rig.worker("--until-empty", lease=600)
    os.kill(rig.wait_for("start")["pid"], signal.SIGKILL)
    rig.open("cut short")
    assert worker.wait() == 0
    assert sorted(set(rig.labels("end"))) == ["cut short", "next"]
    assert {each["attempt"] for each in rig.events("start")} == {1}


def test_the_lease_recovers_what_died_with_its_supervisor(each_rig):
    rig = each_rig
    rig.send("cut short", do="wait")
    first = rig.worker(lease=0.5)
    rig.wait_for("start")
    first.kill()
    rig.open("cut short")
    rig.drain()
    assert rig.labels("end") == ["cut short"]
    assert rig.events("start")[-1]["attempt"] == 1


def test_a_frozen_worker_is_fenced(each_rig):
    rig = each_rig
    rig.send("twice", do="wait_then_follow")
    worker = rig.worker("--workers", 2, lease=1)
    frozen = rig.wait_for("start")["pid"]
    os.kill(frozen, signal.SIGSTOP)
    heir = rig.wait_for("start", "twice", count=2)["pid"]
    rig.open("twice")
    rig.wait_for("end", f"after {heir}")
    os.kill(frozen, signal.SIGCONT)
    rig.wait_for("end", "twice", count=2)
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert worker.output.count("A claim on default was lost") == 1
    assert rig.labels("start") == ["twice", "twice", f"after {heir}"]
    assert rig.counts() == {}


def test_four_long_messages_go_to_four_workers_also_after_a_rush(each_rig):
    rig = each_rig
    rig.worker("--workers", 4, kind="bare")
    rig.wait_for("up", count=4)
    for rush, labels in [(0, "abcd"), (3000, "efgh")]:
        rig.app.send_many([*[Act("fast")] * rush, *(Act(label, "wait") for label in labels)])
        assert len({rig.wait_for("start", label)["pid"] for label in labels}) == 4
        rig.wait_for_counts(claimed=4)
        rig.open(*labels)
        rig.wait_for_counts()
