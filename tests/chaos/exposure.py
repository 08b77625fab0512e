"""When the promises let a worker's messages run again.

A worker is *away* while it has no pulse: frozen, starved, or not answered by its backend. It is
*slow* while its pulse is late or faint. The 50 ms of promise 4 stand still during either. That
leaves two excuses for a repeat:

- It was killed. What it was running, or had finished in its last 50 ms, may repeat (promise 4).
- It was away for so much of one lease that the lease may have run out. The same goes then, and
  for the 100 ms in which it may still start messages of the lost claim (promises 5 and 6).
  Where claims belong to a connection, a broken one is such a loss too.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from math import inf

from msgspec import Struct

from tests.chaos.pulse import HARMLESS, PERIOD

ACKED_WITHIN = 0.05
STARTED_WITHIN = 0.1
#: Leases are renewed every third of their length, so it takes two thirds away to lose one.
#: The rest is for the renewal's own way to the backend.
LAPSES_AFTER = 0.55
_GAP = 4 * PERIOD


class Exposure(Struct, frozen=True):
    """Runs that overlap `since` to `until` may repeat, though not before `at`."""

    since: float
    at: float
    until: float


class Life:
    """One process, from its birth on."""

    def __init__(self, pid, parent, born):
        self.pid = pid
        self.parent = parent
        self.pulses = [born]
        self.faint_pulses = []
        self.killed_at = inf
        self.left = False
        self.worked = False

    @property
    def died_at(self):
        """When it, or the supervisor that it can't outlive, was killed."""
        return min(self.killed_at, self.parent.killed_at if self.parent else inf)

    def stalls(self, end):
        """The times when it was slow or away."""
        return self._gaps(self.pulses, end, _GAP)

    def absences(self, end, lease):
        """The times when it was away."""
        return self._gaps(self.pulses + self.faint_pulses, end, HARMLESS * lease)

    def _gaps(self, pulses, end, longest):
        last = [] if self.left else [min(self.died_at, end)]
        return [(a, b) for a, b in pairwise(sorted(pulses + last)) if b - a > longest]

    def assess(self, stalls, absences, cuts, plan):
        """Work out its exposures. `cuts` are times when it may have lost its claims at once."""
        self._slow, away = _Spans(stalls), _Spans(absences)
        acked, started = ACKED_WITHIN + plan.slack, STARTED_WITHIN + plan.slack
        losses = list(cuts)
        for _, end in away.spans:
            if away.within(end - plan.lease, end) >= LAPSES_AFTER * plan.lease:
                losses.append((away.first_after(end - plan.lease), end))
        self._lapses = [
            Exposure(self._slow.back(at, acked), at, away.forward(end, started))
            for at, end in _Spans(losses).spans
        ]
        self._exposures = list(self._lapses)
        if (died_at := self.died_at) < inf:
            self._exposures.append(Exposure(self._slow.back(died_at, acked), died_at, inf))

    def exposed(self, start, end, by=inf):
        """Whether a run over this time may have lost its claim, by the time `by`."""
        return any(e.since <= end and start <= e.until and e.at <= by for e in self._exposures)

    def stale(self, start):
        """Whether a run that began now may have come from a claim that was lost already."""
        return any(lapse.at <= start <= lapse.until for lapse in self._lapses)

    def held_up(self, moment):
        """Whether it had just been slow, so that a handler may have begun later than meant."""
        return self._slow.within(moment - _GAP, moment) > 0


class _Spans:
    """The union of some stretches of time."""

    def __init__(self, spans):
        self.spans = []
        for start, end in sorted(spans):
            if self.spans and start <= self.spans[-1][1]:
                start, earlier_end = self.spans.pop()
                end = max(end, earlier_end)
            self.spans.append((start, end))
        self._starts = [start for start, _ in self.spans]
        self._ends = [end for _, end in self.spans]
        self._sums = [0.0, *accumulate(end - start for start, end in self.spans)]

    def within(self, start, end):
        return self._up_to(end) - self._up_to(start)

    def first_after(self, moment):
        return self._starts[bisect_right(self._ends, moment)]

    def back(self, moment, seconds):
        """Go back by this much time outside the spans."""
        for start, end in reversed(self.spans[: bisect_left(self._starts, moment)]):
            if moment - end >= seconds:
                break
            moment, seconds = start, seconds - max(0.0, moment - end)
        return moment - seconds

    def forward(self, moment, seconds):
        """Go on by this much time outside the spans."""
        for start, end in self.spans[bisect_right(self._ends, moment) :]:
            if start - moment >= seconds:
                break
            moment, seconds = end, seconds - max(0.0, start - moment)
        return moment + seconds

    def _up_to(self, moment):
        begun = bisect_right(self._starts, moment)
        return self._sums[begun] - (max(0.0, self._ends[begun - 1] - moment) if begun else 0.0)
