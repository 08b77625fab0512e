"""A timeout really stops the work, and charges only the message that ran over."""

import psutil
import pytest

from tests.supervisor.acts import Act
from tests.support.processes import is_alive
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("do", "kind", "killed"),
    [
        ("silent_socket", "plain", True),
        ("spin_in_c", "plain", True),
        ("sleep_on_the_loop", "awaited", False),
        ("ignore_cancellation", "awaited", True),
    ],
)
def test_the_failure_shows_where_it_was_stuck(rig, do, kind, killed):
    rig.send("stuck", do=do)
    log = rig.drain(kind=kind, timeout=0.4, max_attempts=1)
    assert rig.failed().error == "TimeoutError: The handler timed out after 0.4 s."
    assert f"in {do}" in rig.failed().traceback
    assert ("since a handler timed out" in log) == killed


@pytest.mark.parametrize("isolate", [False, True])
def test_a_neighbour_that_touches_outlasts_the_timeout_and_is_not_charged(rig, isolate):
    rig.send("busy", do="keep_touching")
    options = {"timeout": 1, "max_attempts": 1, "isolate": isolate}
    worker = rig.worker("--until-empty", "--concurrency", 2, **options)
    rig.wait_for("start", "busy")
    rig.send("stuck", do="run_a_subprocess")
    subprocess = psutil.Process(rig.wait_for("subprocess")["child"])
    rig.wait_for_counts(failed=1, claimed=1)
    wait_until(lambda: not is_alive(subprocess))
    rig.open("busy")
    assert worker.wait() == 0
    assert rig.failed().value["label"] == "stuck"
    attempts = [each["attempt"] for each in rig.events("start", "busy")]
    assert attempts == ([1] if isolate else [1, 1])


def test_a_batch_that_times_out_is_rerun_singly(rig):
    rig.app.send_many([Act("a"), Act("stuck", "silent_socket"), Act("b")])
    rig.drain(kind="batched", batch=3, timeout=0.5, max_attempts=1)
    assert rig.failed().value["label"] == "stuck"
    assert rig.labels("end") == ["a", "a", "b"]


def test_a_plain_timeout_with_no_supervisor_is_refused(rig):
    consumer = rig.consumer(timeout=1)
    assert consumer.wait() == 1
    assert "Add isolate=True, or run it under `workline worker`" in consumer.output
