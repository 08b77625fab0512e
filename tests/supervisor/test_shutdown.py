"""Stopping is free: in stages on one signal, and at once on a second."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("number", "isolate"), [(signal.SIGTERM, False), (signal.SIGTERM, True), (signal.SIGINT, True)]
)
def test_running_handlers_finish_and_no_more_start(rig, number, isolate):
    rig.send("running", do="wait")
    rig.send("waiting")
    worker = rig.worker(isolate=isolate)
    rig.wait_for("start")
    os.killpg(worker.pid, number)  # As a terminal or systemd does.
    worker.wait_for("Stopping")
    rig.open("running")
    assert worker.wait() == 0
    assert rig.labels("end") == ["running"]
    assert rig.counts() == {"ready": 1}
    assert rig.events("down") and "Traceback" not in worker.output


@pytest.mark.parametrize("kind", ["plain", "awaited"])
def test_after_the_grace_messages_go_back_with_no_attempt_used(each_rig, kind):
    rig = each_rig
    rig.send("slow", do="wait")
    worker = rig.worker("--grace", "0.1s", kind=kind, lease=600)
    rig.wait_for("start")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert rig.counts() == {"ready": 1}
    [status] = rig.queue.peek()
    assert (status.attempt, status.error) == (0, None)


def test_a_second_signal_stops_at_once(rig):
    rig.send("slow", do="wait")
    worker = rig.worker("--grace", "10m", lease=600)
    rig.wait_for("start")
    # Two that come within a moment count as one, so it may take a few.
    wait_until(lambda: worker.signal(signal.SIGINT) or not worker.running)
    assert worker.wait() in (130, -signal.SIGINT)
    assert "Stopped." in worker.output
    assert [each.attempt for each in rig.queue.peek()] == [0]


def test_even_an_isolated_handler_can_see_that_its_worker_is_stopping(rig):
    rig.send("polite", do="wind_up")
    worker = rig.worker("--grace", "10m", isolate=True)
    rig.wait_for("start")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert (rig.counts(), rig.labels("start")) == ({"ready": 1}, ["polite"])


def test_signals_that_reach_a_worker_as_it_starts_do_no_harm(rig):
    worker = rig.worker("--start-method", "spawn")
    worker.wait_for(" started.")
    worker.signal(signal.SIGUSR1)
    worker.wait_for("Stacks of worker")
    os.killpg(worker.pid, signal.SIGINT)
    assert worker.wait() == 0
    assert "ERROR" not in worker.output and "KeyboardInterrupt" not in worker.output


def test_sigterm_during_the_import_of_the_app_exits_with_zero(rig):
    (rig.folder / "slow.py").write_text("import time; print('importing'); time.sleep(100)")
    worker = rig.worker(target="slow:app")
    worker.wait_for("importing")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0


def test_as_the_first_process_of_a_container_it_reaps_orphans_and_stops(rig):
    launcher = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    try:
        subprocess.run([*launcher, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("unshare can't make a PID namespace here")
    rig.send("orphans", do="leave_an_orphan")
    outer = rig.worker(launcher=launcher)
    rig.wait_for("end")
    assert "[1] Worker" in outer.output
    [first] = psutil.Process(outer.pid).children()
    [orphan] = wait_until(lambda: [each for each in first.children() if each.name() == "sleep"])
    orphan.kill()
    wait_until(lambda: not psutil.pid_exists(orphan.pid))
    first.terminate()
    assert outer.wait() == 0


@pytest.mark.parametrize(("kind", "place"), [("plain", "in wait"), ("awaited", "in _await_gate")])
def test_sigusr1_logs_the_stacks_of_every_worker(rig, kind, place):
    rig.send("a", "b", do="wait")
    worker = rig.worker("--workers", 2, "--concurrency", 1, kind=kind)
    rig.wait_for("start", count=2)
    worker.signal(signal.SIGUSR1)
    wait_until(lambda: worker.output.count(place) == 2, lambda: worker)
    rig.open("a", "b")
    rig.wait_for_counts()
    assert len(rig.events("start")) == 2


@pytest.mark.parametrize("kind", ["plain", "bare", "awaited"])
def test_ctrl_c_in_run_gives_the_message_back(rig, kind):
    rig.send("slow", do="wait")
    ready = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"{ready}; from tests.supervisor.shop import app; app.consumer().run()"
    consumer = rig.python(code, kind=kind, lease=600)
    rig.wait_for("start")
    consumer.signal(signal.SIGINT)
    assert consumer.wait() == -signal.SIGINT
    assert [(each.attempt, each.error) for each in rig.queue.peek()] == [(0, None)]
