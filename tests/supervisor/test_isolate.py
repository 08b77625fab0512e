"""`isolate=True` brings back whatever became of the child."""

import subprocess

import pytest

from tests.supervisor.acts import Act, Asked


@pytest.mark.parametrize("kind", ["plain", "awaited"])
def test_every_ending_comes_back_and_the_worker_lives_on(rig, kind):
    asked = rig.app.send(Asked("answer", "answer"))
    dos = "fail", "reject", "segfault", "exit_with_zero", "sigkill"
    ids = rig.app.send_many([Act(do, do) for do in dos])
    rig.drain("--concurrency", 2, kind=kind, isolate=True, results=True, max_attempts=2)
    [worker] = rig.events("up")
    assert rig.app.result(asked) == {"pid": rig.wait_for("start", "answer")["pid"]}
    assert rig.labels("end") == ["answer", "follow-up"]
    pids = [worker["pid"], *(each["pid"] for each in rig.events("start"))]
    assert len(set(pids)) == len(pids)
    assert [len(rig.events("start", do)) for do in dos] == [2, 1, 3, 3, 3]
    failed, rejected, segfault, exited, killed = map(rig.app.status, ids)
    assert failed.error.startswith("ValueError: no") and "in fail" in failed.traceback
    assert rejected.error == "Reject: not wanted"
    assert "SIGSEGV" in segfault.error and "in segfault" in segfault.traceback
    assert "status 0" in exited.error and "SIGKILL" in killed.error


def test_a_timeout_needs_no_supervisor(rig):
    rig.send("stuck", do="spin_in_c")
    consumer = rig.consumer("run(until_empty=True)", isolate=True, timeout=0.5, max_attempts=1)
    assert consumer.wait() == 0
    assert "timed out after 0.5 s" in rig.failed().error
    assert "in spin_in_c" in rig.failed().traceback


@pytest.mark.parametrize("isolate", [False, True])
def test_a_handler_can_terminate_what_it_forks(rig, isolate):
    rig.send("parent", do="terminate_a_fork")
    rig.drain(isolate=isolate)
    assert rig.labels("end") == ["parent"]


def test_a_child_can_print_though_another_thread_was_printing_at_the_fork(rig):
    (rig.folder / "noisy.py").write_text(
        "import threading\n"
        "from tests.supervisor.acts import Act, print_for_ever\n"
        "from tests.supervisor.shop import app\n"
        "threading.Thread(target=print_for_ever, args=(Act('x'), None), daemon=True).start()\n"
    )
    rig.send(*range(15), do="say")
    code = "import noisy, os; noisy.app.consumer().run(until_empty=True); os._exit(0)"
    buffered = {"env": {"PYTHONUNBUFFERED": ""}, "popen": {"stderr": subprocess.DEVNULL}}
    assert rig.python(code, isolate=True, **buffered).wait() == 0
    assert len(rig.events("end")) == 15
