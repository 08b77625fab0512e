"""The processes of a run: supervisors with their workers, and producers."""

import signal
import threading
import time
from itertools import count
from pathlib import Path

from tests.chaos.ledger import Event
from tests.support.processes import Process, is_alive
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
WORKERS = 2
#: How each supervisor runs its handlers: (async or not, concurrency).
STYLES = {"plain": (False, 1), "threads": (False, 4), "async": (True, 8)}


class Post:
    """A place that one process after another fills. Hold `lock` to do anything to it."""

    def __init__(self, name, plan, ledger, env, proxies):
        self.name = name
        #: Its own ways to the servers, so that it can be cut off alone.
        self.proxies = proxies
        self.lock = threading.Lock()
        self.network_lock = threading.Lock()
        self.process = None
        self._plan = plan
        self._ledger = ledger
        self._env = {**plan.env, **env}
        self._generations = count()

    def arguments(self, generation):
        """What to give the interpreter."""
        raise NotImplementedError

    def start(self):
        arguments = self.arguments(next(self._generations))
        with self._plan.path(f"{self.name}.log").open("ab") as log:
            self.process = Process.python(
                *arguments, env=self._env, cwd=ROOT, stdout=log, stderr=log
            )

    def kill(self, pid, send):
        """Have a process killed by `send`, and write that down."""
        at = time.monotonic()
        send()
        self._ledger.write(Event.KILLED, number=pid, at=at)

    def crash(self):
        """Kill its process alone, see its children follow, and start another."""
        children = self.process.children()
        self.kill(self.process.pid, lambda: self.process.signal(signal.SIGKILL))
        self._expect(-signal.SIGKILL, 0)
        wait_until(lambda: not any(map(is_alive, children)), f"the workers of {self.name} to die")
        self.close()
        self.start()

    def finish(self, timeout=60.0):
        """Wait for it to end well."""
        self._expect(0, timeout=timeout)
        self.close()

    def close(self):
        if self.process:
            self.process.close()

    def _expect(self, *codes, timeout=60.0):
        code = self.process.wait(timeout)
        log = self._plan.path(f"{self.name}.log")
        assert code in codes, f"{self.name} exited with {code}:\n{log.read_text()[-3000:]}"


class Team(Post):
    """`workline worker`."""

    def __init__(self, name, plan, ledger, env, proxies):
        is_async, self._concurrency = STYLES[name]
        super().__init__(name, plan, ledger, {**env, "CHAOS_ASYNC": "1" * is_async}, proxies)

    def arguments(self, generation):
        options = "--workers", WORKERS, "--concurrency", self._concurrency
        return "-m", "workline", "worker", "tests.chaos.handlers:app", *options

    def workers(self):
        return self.process.children()

    def wait_until_up(self):
        """Once it has workers, it also has its signal handlers."""
        wait_until(lambda: self.workers() or not self.process.running, f"{self.name} to start")
        if not self.process.running:
            self._expect()

    def ask_to_stop(self):
        self.wait_until_up()
        self.process.signal(signal.SIGTERM)


class Producer(Post):
    """A producer, which exits when its slot's share has been confirmed."""

    def __init__(self, slot, *rest):
        super().__init__(f"producer-{slot}", *rest)
        self._slot = slot
        self._began = None

    def arguments(self, generation):
        self._began = self._began or time.monotonic()
        return "-m", "tests.chaos.producer", self._slot, generation, self._began
