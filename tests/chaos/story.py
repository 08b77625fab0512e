"""A ledger, read into sends, runs and the lives of processes."""

from collections import Counter, defaultdict
from itertools import pairwise
from math import inf

from msgspec import Struct

from tests.chaos import ledger
from tests.chaos.exposure import Life
from tests.chaos.ledger import Event
from tests.chaos.messages import Child, Parent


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


class Traits(Struct, frozen=True):
    """What the checker must know of a backend."""

    #: Workers reach it through their supervisor, and so are away when that is.
    relayed: bool = False
    #: A claim outlives its connection. If not, it is lost when that breaks.
    stored_claims: bool = True
    #: A settlement happens wholly or not at all. If not, half of one may leave a copy behind.
    atomic_calls: bool = True


class Story:
    """All that happened."""

    def __init__(self, plan, traits):
        self.plan = plan
        self._traits = traits
        #: By type and then number. A message's runs are in the order that they started.
        self.sends = defaultdict(dict)
        self.runs = defaultdict(dict)
        self.faults = Counter()
        self.lives = []
        self.results = {}
        self.revived = set()
        self.probes = set()
        self._outages = []
        self._cuts = defaultdict(list)
        end = self._read()
        stalls = {life: life.stalls(end) for life in self.lives}
        absences = {life: life.absences(end, plan.lease) for life in self.lives}
        for life in self.lives:
            caller = life.parent if traits.relayed and life.parent else life
            cuts = [] if traits.stored_claims else self._cuts[0] + self._cuts[caller.pid]
            slow, away = (each[life] + each[caller] + self._outages for each in (stalls, absences))
            life.assess(slow, away, cuts, plan)

    def copied(self, cls, number):
        """Whether a settlement of it may have been cut short, and left two of it or its child."""
        if self._traits.atomic_calls:
            return False
        runs = self.runs[Parent].get(number, []) if cls is Child else []
        return any(
            run.exposed() and run.life.parent.exposed(run.start, following.start)
            for run, following in [*pairwise(runs), *pairwise(self.runs[cls].get(number, []))]
        )

    def done_at(self, cls, number):
        """When a handler first returned from this message."""
        runs = self.runs[cls].get(number, ())
        return min([run.end for run in runs if run.returned], default=inf)

    def all_runs(self, cls):
        return [run for runs in self.runs[cls].values() for run in runs]

    def _read(self):
        living, at = {}, 0.0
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
                (living[pid].faint_pulses if count else living[pid].pulses).append(at)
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
            elif event is Event.OUTAGE:
                self._outages.append((at, float(tag)))
            elif event is Event.CUT:
                self._cuts[number].append((at, float(tag)))
            elif event is Event.FAULT:
                self.faults[tag] += 1
            elif event is Event.RESULT:
                self.results[number] = tag
            elif event is Event.REVIVED:
                self.revived.add((cls, number))
            elif event is Event.PROBE:
                self.probes.add((cls, number))
        return at
