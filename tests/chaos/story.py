"""A ledger, read into sends, runs and the lives of processes."""

from collections import Counter, defaultdict
from math import inf

from msgspec import Struct

from tests.chaos import ledger
from tests.chaos.exposure import Life
from tests.chaos.ledger import Event


class Send(Struct, gc=False):
    """One call that sent messages. They all share it."""

    tried_at: float
    confirmed_at: float = inf
    #: The first id that it returned.
    id: str = ""

    @property
    def confirmed(self):
        return self.confirmed_at < inf


class Run(Struct, gc=False):
    """One call of a handler."""

    life: Life
    number: int
    attempt: int
    id: str
    start: float
    end: float = inf
    returned: bool = False
    #: Its follow-up's id, or its return value.
    tag: str = ""

    def exposed(self, by=inf):
        return self.life.exposed(self.start, self.end, by)

    @property
    def stale(self):
        return self.life.stale(self.start)

    def __str__(self):
        return f"pid {self.life.pid} attempt {self.attempt} {self.start:.3f} to {self.end:.3f}"


class Story:
    """All that happened. `relayed` says that workers reach the backend by their supervisor."""

    def __init__(self, plan, relayed=False):
        self.plan = plan
        #: By type and then number. A message's runs are in the order that they started.
        self.sends = defaultdict(dict)
        self.runs = defaultdict(dict)
        self.faults = Counter()
        self.lives = []
        self.results = {}
        self.revived = set()
        self.probes = set()
        self._outages = []
        end = self._read()
        gaps = {life: life.gaps(end) for life in self.lives}
        for life in self.lives:
            if life.worked:
                away = gaps[life] + self._outages + (gaps.get(life.parent, []) if relayed else [])
                life.assess(away, [], plan)

    def done_at(self, cls, number):
        """When a handler first returned from this message."""
        runs = self.runs[cls].get(number, ())
        return min([run.end for run in runs if run.returned], default=inf)

    def all_runs(self, cls):
        return [run for runs in self.runs[cls].values() for run in runs]

    def _read(self):
        living, downs, at = {}, [], 0.0
        for event, cls, number, count, tag, at, pid in ledger.read(self.plan.path("ledger")):
            if event is Event.STARTED:
                living[pid].worked = True
                run = Run(living[pid], number, count, tag, at)
                runs = self.runs[cls].setdefault(number, [])
                runs.append(run)
                if len(runs) > 1:
                    runs.sort(key=lambda run: run.start)
            elif event is Event.RETURNED or event is Event.RAISED:
                runs = self.runs[cls][number]
                run = next(run for run in runs if run.life is living[pid] and run.end == inf)
                run.end, run.returned, run.tag = at, event is Event.RETURNED, tag
            elif event is Event.PULSE or event is Event.LEFT:
                living[pid].pulses.append(at)
                living[pid].left |= event is Event.LEFT
            elif event is Event.TRIED:
                self.sends[cls].update(dict.fromkeys(range(number, number + count), Send(at)))
            elif event is Event.CONFIRMED:
                send = self.sends[cls][number]
                send.confirmed_at, send.id = at, tag
            elif event is Event.BORN:
                living[pid] = Life(pid, living.get(number), at)
                self.lives.append(living[pid])
            elif event is Event.KILLED and number in living:
                living[number].killed_at = min(living[number].killed_at, at)
            elif event is Event.DOWN:
                downs.append(at)
            elif event is Event.UP:
                self._outages.append((downs.pop(), at))
            elif event is Event.FAULT:
                self.faults[tag] += 1
            elif event is Event.RESULT:
                self.results[number] = tag
            elif event is Event.REVIVED:
                self.revived.add((cls, number))
            elif event is Event.PROBE:
                self.probes.add((cls, number))
        return at
