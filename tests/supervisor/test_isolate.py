"""`isolate=True` brings back whatever became of the child."""

import signal

import psutil
import pytest

from tests.supervisor.acts import Act, Asked
from tests.support.processes import is_alive
from tests.support.waiting import wait_until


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


#: Makes sure that a thread is in the middle of a write to stdout at the fork.
NOISY = """
import io, os, sys, threading
from tests.supervisor.shop import app

writing, forked, parent = threading.Event(), threading.Event(), os.getpid()

class Slow(io.FileIO):
    def write(self, data):
        if os.getpid() == parent:
            writing.set()
            forked.wait()
        return super().write(data)

def start_writing():
    if os.getpid() == parent:
        threading.Thread(target=lambda: print("noise", flush=True)).start()
        writing.wait()

sys.stdout = io.TextIOWrapper(io.BufferedWriter(Slow(1, "w")))
os.register_at_fork(before=start_writing, after_in_parent=forked.set)
app.consumer().once()
"""


def test_a_child_can_print_though_another_thread_was_printing_at_the_fork(rig):
    rig.send("hello", do="say")
    consumer = rig.python(NOISY, isolate=True)
    assert consumer.wait() == 0
    assert sorted(consumer.output.split()) == ["hello", "noise"]


#: One handler holds a lock for as long as an isolated one, which needs that lock, takes to run.
LOCKED = """
import threading, time
from workline import App, Message

app, lock = App("memory://"), threading.Lock()

class Hold(Message): ...
class Need(Message, keep_result=60): ...

@app.handler
def hold(msg: Hold):
    with lock:
        print(app.result(app.send(Need()), wait=30))

@app.handler(isolate=True)
def need(msg: Need):
    return "locked" if lock.locked() else "free"

app.send(Hold())
app.consumer(concurrency=2).run(until_empty=True)
"""


def test_a_child_inherits_no_lock_from_another_handler(rig):
    consumer = rig.python(LOCKED)
    assert consumer.wait() == 0
    assert consumer.output.split()[-1] == "free"


@pytest.mark.parametrize("generations", [1, 2], ids=["minder", "forker"])
def test_a_worker_outlives_the_processes_that_fork_for_it(rig, generations):
    rig.send("busy", do="wait")
    worker = rig.worker(isolate=True)
    child = psutil.Process(rig.wait_for("start")["pid"])
    child.parents()[generations - 1].kill()
    rig.wait_for("start", count=2)
    wait_until(lambda: not is_alive(child))
    rig.open("busy")
    rig.wait_for_counts()
    assert len(rig.events("up")) == 1, worker


def test_an_interrupted_consumer_ends_its_child_and_gives_its_message_back(rig):
    rig.send("busy", do="wait")
    consumer = rig.consumer(isolate=True)
    rig.wait_for("start")
    family = consumer.children()
    consumer.signal(signal.SIGINT)
    consumer.wait()
    wait_until(lambda: not any(map(is_alive, family)))
    assert (rig.counts(), rig.queue.peek()[0].attempt) == ({"ready": 1}, 0)


def test_a_lane_outlives_its_minder_under_a_forker_that_was_started_again(rig):
    rig.send("busy", do="wait")
    rig.worker(isolate=True)
    for count, generations in ((1, 2), (2, 1)):
        psutil.Process(rig.wait_for("start", count=count)["pid"]).parents()[generations - 1].kill()
    rig.open("busy")
    rig.wait_for_counts()


#: A consumer within a program that has a default timeout, an event loop and a socket of its own.
HOSTED = """
import asyncio, socket
from workline import App, Message

socket.setdefaulttimeout(30)
app, listener = App("memory://"), socket.create_server(("127.0.0.1", 0))

class Ask(Message): ...
class Answer(Message, queue="elsewhere", keep_result=60): ...

@app.handler
async def ask(msg: Ask):
    print(await app.aresult(await app.asend(Answer(), queue="default"), wait=30))
    address = listener.getsockname()
    listener.close()
    socket.create_server(address).close()
    print("free")

@app.handler(isolate=True)
def answer(msg: Answer):
    try:
        assert not asyncio.get_event_loop().is_running()
    except RuntimeError:  # Newer Pythons make no loop here.
        pass
    return "answered"

app.send(Ask())
app.consumer("default").run(until_empty=True)
"""


def test_isolation_leaves_the_program_around_it_alone(rig):
    consumer = rig.python(HOSTED)
    assert consumer.wait() == 0
    assert consumer.output.split()[-2:] == ["answered", "free"]
