"""A rig: workers in real processes, on SQLite alone as `rig` or on each backend as `each_rig`."""

import json
import os
import re
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.supervisor.acts import Act
from tests.support.kinds import KINDS
from tests.support.waiting import wait_until
from workline.drivers.records import STATES

ROOT = Path(__file__).parents[2]
SHOP = "tests.supervisor.shop"


class Rig:
    def __init__(self, backend, folder, spawn):
        self.backend, self.folder, self._spawn = backend, folder, spawn
        self.app = backend.app()
        self.queue = self.app.queue("default")
        (folder / "ledger").touch()

    def worker(self, *arguments, target=SHOP, launcher=(), **options):
        """Start `workline worker`. The options are those of the shop, and of `start`."""
        command = *launcher, sys.executable, "-m", "workline", "worker", target, *arguments
        return self.start(*command, **options)

    def consumer(self, call="run()", **options):
        """Start a consumer that has no supervisor."""
        return self.python(f"from {SHOP} import app; app.consumer().{call}", **options)

    def python(self, code, **options):
        return self.start(sys.executable, "-c", code, **options)

    def start(self, *command, env=None, popen=None, **shop):
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        ours = {**self.backend.env, "PYTHONPATH": path, "SHOP": json.dumps(shop)}
        return self._spawn(*command, env=ours | (env or {}), **popen or {})

    def drain(self, *arguments, **options):
        """Run a worker until the queue is empty, and return its log."""
        worker = self.worker("--until-empty", *arguments, **options)
        assert worker.wait(60) == 0, worker
        return worker.output

    def send(self, *labels, do="nothing"):
        return self.app.send_many([Act(str(label), do) for label in labels])

    def open(self, *labels):
        """Let the handlers that wait on these labels go on."""
        for label in labels:
            (self.folder / f"open-{label}").touch()

    def events(self, event, label=None):
        lines = map(json.loads, (self.folder / "ledger").read_text().split("\n")[:-1])
        return [each for each in lines if each["event"] == event and label in (None, each["label"])]

    def labels(self, event):
        return [each["label"] for each in self.events(event)]

    def wait_for(self, event, label=None, count=1):
        """Wait for `count` such events, and return the last of them."""
        wait_until(lambda: len(self.events(event, label)) >= count, f"{count} of {event} {label}")
        return self.events(event, label)[count - 1]

    def counts(self):
        stats = self.queue.stats()
        return {state: getattr(stats, state) for state in STATES if getattr(stats, state)}

    def wait_for_counts(self, **counts):
        wait_until(lambda: self.counts() == counts, lambda: f"{counts}, not {self.counts()}")

    def failed(self):
        """The one failed message."""
        [status] = self.queue.peek("failed")
        return status

    @staticmethod
    def http(worker):
        """The host and port of a worker's health checks."""
        return wait_until(lambda: re.search(r"http://(127\.0\.0\.1:\d+)", worker.output))[1]

    def close(self):
        self.app.close()


@pytest.fixture
def rig(tmp_path, spawn):
    [sqlite] = [kind for kind in KINDS if kind.name == "sqlite"]
    with closing(Rig(sqlite.backend(tmp_path), tmp_path, spawn)) as rig:
        yield rig


@pytest.fixture
def each_rig(shared_backend, tmp_path, spawn):
    with closing(Rig(shared_backend, tmp_path, spawn)) as rig:
        yield rig
