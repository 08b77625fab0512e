"""Workers are replaced at their limits and after failed starts, and never outlive the command."""

import re
import signal

import psutil
import pytest

from tests.support.processes import is_alive
from tests.support.waiting import wait_until


def runs_by_worker(rig):
    runs = {}
    for each in rig.events("start"):
        runs.setdefault(each["pid"], []).append(each["label"])
    return list(runs.values())


def test_max_messages(rig):
    rig.send(*"abcdefg")
    rig.drain("--max-messages", 3)
    assert runs_by_worker(rig) == [[*"abc"], [*"def"], ["g"]]
    assert len(rig.events("up")) == len(rig.events("down")) == 3


def test_max_memory(rig):
    rig.send("small")
    rig.send("big", do="grow")
    worker = rig.worker("--max-memory", "140M")
    rig.wait_for("up", count=2)
    rig.send("later")
    rig.wait_for("end", "later")
    assert runs_by_worker(rig) == [["small", "big"], ["later"]]
    assert "has retired" in worker.output


def test_max_seconds_replaces_an_idle_worker(rig):
    worker = rig.worker("--max-seconds", "0.1s")
    rig.wait_for("down", count=3)
    assert "ERROR" not in worker.output


def test_a_retired_worker_that_cannot_exit_is_killed(rig):
    rig.send("litter", do="leave_a_thread")
    rig.send("next")
    assert "it was still busy" in rig.drain("--max-messages", 1, "--grace", 0)
    assert runs_by_worker(rig) == [["litter"], ["next"]]


def test_failed_starts_back_off_together_and_then_work_goes_on(rig):
    rig.send("patient")
    worker = rig.worker("--workers", 2, fussy=True)

    def pauses():
        return [float(each) for each in re.findall(r"next one starts in (\S+) s", worker.output)]

    wait_until(lambda: max(pauses(), default=0) > 0.2)
    assert len(pauses()) >= 3
    assert "RuntimeError: not yet" in worker.output
    rig.open("start")
    rig.wait_for("end", "patient")


def test_until_empty_gives_up_on_workers_that_never_start(rig):
    worker = rig.worker("--until-empty", fussy=True)
    assert worker.wait() == 1
    assert "Giving up after 5 tries" in worker.output


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_either_start_method_survives_a_crash_and_dies_with_its_supervisor(rig, method):
    rig.send("busy", do="wait")
    worker = rig.worker("--start-method", method, isolate=True, lease=600)
    rig.wait_for("start")
    first = rig.wait_for("up")["pid"]
    next(each for each in worker.children() if each.pid == first).kill()
    rig.wait_for("start", count=2)
    family = worker.children()
    assert {rig.events(event)[1]["pid"] for event in ("up", "start")} <= {p.pid for p in family}
    worker.signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, family)))


def test_replacing_workers_leaks_nothing(rig):
    worker = rig.worker("--max-messages", 1)
    supervisor = psutil.Process(worker.pid)
    rig.send("first")
    rig.wait_for("up", count=2)
    descriptors, threads = supervisor.num_fds(), supervisor.num_threads()
    rig.send(*range(12))
    rig.wait_for("up", count=14)
    # SQLite's connection is closed for each fork, so a few descriptors come and go.
    wait_until(lambda: supervisor.num_fds() <= descriptors + 6)
    wait_until(lambda: supervisor.num_threads() <= threads)
