"""Running one call in a forked child, which may crash, leak or hang without harm to the worker."""

import os
import time
from collections.abc import Callable
from contextlib import closing

from msgspec import DecodeError, msgpack

from workline.claims.verdicts import Trouble
from workline.consumer.endings import Crashed, Ending, Raised, ending_for
from workline.system import processes
from workline.system.pipes import PipeReader
from workline.system.stacks import ask_for_stacks, report_stacks_to
from workline.system.waiting import wait_readable

_decode = msgpack.Decoder(Ending).decode


def run_isolated(
    call: Callable[[], Ending], time_left: Callable[[], float], timeout: float | None
) -> Ending:
    """Make a call in a child, and kill that once `time_left` says that its `timeout` is over."""
    pid, answer, stacks = _fork(call)
    with closing(answer), closing(stacks):
        code = None
        try:
            while (code := _exit_code(pid)) is None:
                if (left := time_left()) <= 0:
                    return Raised(Trouble.of_timeout(timeout, ask_for_stacks(pid, stacks)))
                if pipes := answer.descriptors() + stacks.descriptors():
                    wait_readable(pipes, min(left, 0.1))
                else:  # It is ending. A poll would round this up to a millisecond.
                    time.sleep(0.0001)
                answer.read()
                stacks.read()
        finally:
            if code is None:
                processes.kill_tree(pid)
                os.waitpid(pid, 0)
        answer.read()
        try:
            ending: Ending = _decode(answer.data)
        except DecodeError:
            ending = Crashed(Trouble.of_crash(code, stacks.take_text()))
        return ending


def _exit_code(pid: int) -> int | None:
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def _fork(call: Callable[[], Ending]) -> tuple[int, PipeReader, PipeReader]:
    answer, stacks = os.pipe(), os.pipe()
    try:
        pid = processes.fork(lambda: _be_child(call, answer[1], stacks[1]))
    except OSError:
        os.close(answer[0])
        os.close(stacks[0])
        raise
    finally:
        os.close(answer[1])
        os.close(stacks[1])
    return pid, PipeReader(answer[0]), PipeReader(stacks[0])


def _be_child(call: Callable[[], Ending], answer: int, stacks: int) -> None:
    report_stacks_to(stacks)
    try:
        ending = call()
    except BaseException as exception:
        ending = ending_for(exception)
    processes.flush_streams()
    with open(answer, "wb", closefd=False) as pipe:
        pipe.write(msgpack.encode(ending))
