"""A message that says what its handler is to do, and a ledger file of what the handlers did."""

import asyncio
import ctypes
import json
import multiprocessing
import os
import resource
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from workline import Message, Reject, Snooze


class Act(Message):
    label: str
    #: The name of a function in this module.
    do: str = "nothing"


class Asked(Act, keep_result=600):
    pass


def record(event, label="", **fields):
    line = json.dumps({"event": event, "label": label, "pid": os.getpid(), **fields})
    with open("ledger", "ab", buffering=0) as ledger:
        ledger.write(f"{line}\n".encode())


def is_open(label):
    return Path(f"open-{label}").exists()


def perform(act, ctx=None):
    record("start", act.label, attempt=ctx and ctx.attempt)
    result = globals()[act.do](act, ctx)
    record("end", act.label)
    return result


async def aperform(act, ctx=None):
    record("start", act.label, attempt=ctx and ctx.attempt)
    if asyncio.iscoroutine(result := globals()[act.do](act, ctx)):
        result = await result
    record("end", act.label)
    return result


def nothing(act, ctx):
    return None


def wait(act, ctx):
    """Until the test opens its gate, without blocking an event loop."""
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        return _await_gate(act)
    while not is_open(act.label):
        time.sleep(0.01)
    return None


async def _await_gate(act):
    while not is_open(act.label):
        await asyncio.sleep(0.01)


def wait_then_follow(act, ctx):
    ctx.send(Act(f"after {os.getpid()}"))
    wait(act, ctx)


def wind_up(act, ctx):
    while not ctx.stopping:
        time.sleep(0.01)
    raise Snooze(0)


def keep_touching(act, ctx):
    while not is_open(act.label):
        ctx.touch()
        time.sleep(0.01)


def hold_the_gil(act, ctx):
    ctypes.PyDLL(None).open(b"fifo", os.O_RDONLY)  # PyDLL keeps the GIL through the call.


def silent_socket(act, ctx):
    reader, _writer = socket.socketpair()
    reader.recv(1)


def spin_in_c(act, ctx):
    sum(range(10**12))


async def ignore_cancellation(act, ctx):
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(100)


async def sleep_on_the_loop(act, ctx):
    await asyncio.sleep(100)


def run_a_subprocess(act, ctx):
    process = subprocess.Popen(["sleep", "100"], start_new_session=True)
    record("subprocess", child=process.pid)
    process.wait()


def terminate_a_fork(act, ctx):
    context = multiprocessing.get_context("fork")
    started = context.Event()
    process = context.Process(target=lambda: (started.set(), [time.sleep(0.1) for _ in range(999)]))
    process.start()
    started.wait()
    process.terminate()
    process.join()


def leave_a_thread(act, ctx):
    threading.Thread(target=time.sleep, args=(100,), daemon=False).start()


def say(act, ctx):
    print(act.label)


def segfault(act, ctx):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def exit_at_once(act, ctx):
    os._exit(3)


def exit_with_zero(act, ctx):
    os._exit(0)


def sigkill(act, ctx):
    os.kill(os.getpid(), signal.SIGKILL)


_kept = []


def grow(act, ctx):
    _kept.append(b"x" * 150 * 2**20)


def fail(act, ctx):
    ctx.send(Act("never"))
    raise ValueError("no \x1b[31m good\nFORGED line")


def reject(act, ctx):
    raise Reject("not wanted")


def answer(act, ctx):
    ctx.send(Act("follow-up"))
    return {"pid": os.getpid()}


def leave_an_orphan(act, ctx):
    subprocess.run("sleep 100 &", shell=True, check=True)
