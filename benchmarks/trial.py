"""One fresh backend, and the contender's processes that run against it."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.environments import CACHE, NotMeasured, python_for
from benchmarks.job import Job
from tests.support.processes import Process
from tests.support.servers import (
    BeanstalkdServer,
    MissingProgram,
    PostgresServer,
    RedisServer,
    Server,
)
from tests.support.waiting import wait_until

ROOT = Path(__file__).parent.parent
#: Seconds that any one step may take, beyond the time that its job is meant to last.
PATIENCE = 600

SERVERS: dict[str, Callable[[], Server]] = {
    "redis": RedisServer,
    "postgresql": partial(PostgresServer, durable=True),
    "beanstalkd": partial(BeanstalkdServer, "-z", "1048576"),
}
BACKENDS = ("redis", "sqlite", "postgresql", "beanstalkd", "memory")


class Probe(Process):
    """A contender's process, running steps of `benchmarks.probe` and reporting numbers."""

    def __init__(self, job: Job, *steps: str) -> None:
        self._timeout = PATIENCE + job.seconds
        python = python_for(job.contender)
        super().__init__(python, "-m", "benchmarks.probe", *steps, env=job.environment(), cwd=ROOT)

    def figures(self, name: str, count: int = 1) -> list[float]:
        """Wait until it has reported this name `count` times, and return all those numbers."""

        def reported() -> list[float]:
            return [float(text) for text in re.findall(rf"figure {name} (\S+)\n", self.output)]

        self._wait(lambda: len(reported()) >= count)
        if len(numbers := reported()) < count:
            raise self._failure(f"ended without reporting {name}")
        return numbers

    def figure(self, name: str) -> float:
        """Wait for one number."""
        return self.figures(name)[0]

    def finish(self) -> "Probe":
        """Wait until all its steps are done."""
        self._wait(lambda: False)
        if self.popen.returncode:
            raise self._failure(f"exited with {self.popen.returncode}")
        return self

    def _wait(self, enough: Callable[[], bool]) -> None:
        wait_until(lambda: not self.running or enough(), self.__str__, timeout=self._timeout)

    def _failure(self, what: str) -> Exception:
        if refusal := re.search(r"^refused: (.*)", self.output, re.MULTILINE):
            return NotMeasured(refusal[1])
        return RuntimeError(f"{self}\nIt {what}.")


@dataclass
class Trial:
    """A job on an empty backend. Whatever is started through it ends with it."""

    job: Job
    #: The figures that someone asked for. A measure may skip the work for the others.
    wanted: set[str]
    _stack: ExitStack

    def start(self, *steps: str, **changes: Any) -> Probe:
        """Start these steps in the background, with changes to the job."""
        probe = Probe(replace(self.job, **changes), *steps)
        self._stack.callback(probe.close)
        return probe

    def run(self, *steps: str, **changes: Any) -> Probe:
        """Run these steps to their end."""
        return self.start(*steps, **changes).finish()


@contextmanager
def fresh_trial(job: Job, wanted: set[str]) -> Iterator[Trial]:
    """Give the job a server or a file that nothing has used."""
    with ExitStack() as stack:
        if job.backend == "memory":
            url = "memory://"
        elif job.backend == "sqlite":
            # Not the system's temporary folder: that may be in memory, where a sync is free.
            CACHE.mkdir(exist_ok=True)
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=CACHE))
            url = f"sqlite:///{folder}/queue.db"
        else:
            try:
                url = stack.enter_context(SERVERS[job.backend]()).url
            except MissingProgram as missing:
                raise NotMeasured(missing) from None
        yield Trial(replace(job, url=url), wanted, stack)
