"""One app, used from a forked child or a signal handler while other threads are using it too."""

import os
import signal
import threading

import pytest

from tests.support.waiting import wait_until
from workline import App
from workline.drivers.memory import MemoryDriver
from workline.producer import writer


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_sends_to_its_copy_of_memory_leaves_its_parents_watch_alone():
    app = App("memory://")
    watch = app.driver.watch(["q"])
    if not (pid := os.fork()):
        app.queue("q").put(1)
        os._exit(0)
    os.waitpid(pid, 0)
    [descriptor] = watch.descriptors()
    with pytest.raises(BlockingIOError):
        os.read(descriptor, 1)
    watch.close()


def test_a_send_from_a_signal_handler_shares_a_write_with_the_one_that_it_interrupted(monkeypatch):
    monkeypatch.setattr(writer, "_WAIT", 10**6)  # So that a missed wake-up is a hang.
    writing, allowed = threading.Event(), threading.Event()

    class Gated(MemoryDriver):
        def put(self, entries, mark=None):
            writing.set()
            allowed.wait()
            return super().put(entries, mark)

    app = App(Gated())
    queue, requests = app.queue("q"), app.backend._writer.get()._requests

    def steer():
        # The writing thread takes the first request, and then waits for its turn to write.
        wait_until(lambda: app.backend._writer.get()._serving.locked() and requests.empty())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        wait_until(lambda: not requests.empty())
        allowed.set()

    threads = [threading.Thread(target=queue.put, args=["first"]), threading.Thread(target=steer)]
    before = signal.signal(signal.SIGUSR1, lambda *_: queue.put("handler"))
    try:
        threads[0].start()
        writing.wait()
        threads[1].start()
        queue.put("main")
    finally:
        for thread in threads:
            thread.join()
        signal.signal(signal.SIGUSR1, before)
    assert queue.take(3) == ["first", "main", "handler"]
