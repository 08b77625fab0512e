"""Listing a tube's jobs in a state, which the protocol has no command for.

The server shows the first job of each state, says how many there are, and describes any job by
its id. Ids rise across all tubes, so a listing walks the ids around that first job until it has
found them all. Its whole progress is in the cursor.
"""

import time

from msgspec import Struct, json

from workline.drivers.beanstalkd.address import LARGEST
from workline.drivers.beanstalkd.jobs import Job, open_job
from workline.drivers.beanstalkd.link import Link, fields
from workline.drivers.beanstalkd.reports import (
    STATE_NAMES,
    JobReport,
    job_id,
    on_job,
    on_jobs,
    on_tubes,
)
from workline.drivers.beanstalkd.storing import burial
from workline.drivers.records import Entry, Page, Row, State
from workline.errors import UsageError

#: One page walks at most this many ids, and stops when it has found this many jobs.
LEG_IDS = 5000
_LEG_JOBS = 1000
#: A walk in one direction ends after this many ids in a row that gave nothing.
BARREN_IDS = 200_000
#: Up to this many buried jobs that lie far apart are listed by burying each in turn again.
_MOST_TURNED = 2000
_PAGE_BYTES = 4 * 2**20
_PROBE_EVERY = 5.0
#: A put that fails takes an id and isn't counted. This allows for some.
_FAILED_PUTS = 16


class _Gap(Struct, array_like=True):
    """Ids that have yet to be walked."""

    low: int
    high: int
    #: 1 to walk up from its low end, -1 to walk down from its high end, 0 if it is given up.
    step: int


class _Walk(Struct, array_like=True):
    """A listing's progress."""

    missing: int
    gaps: list[_Gap] = []
    #: Found, and not yet given in a page.
    found: list[int] = []
    barren: int = 0


def scan(link: Link, queue: str, state: State, cursor: str, limit: int, containing: bytes) -> Page:
    """As `Driver.scan`."""
    lister = _Lister(link, link.address.tube(queue), state)
    try:
        walk = json.decode(cursor, type=_Walk) if cursor else lister.begin()
    except ValueError:
        raise UsageError("That is not a cursor of this listing. Start it again.") from None
    if not walk.found:
        lister.go_on(walk)
    # A page is bounded in bytes, and a job's size is known only once it is here.
    step = max(1, _PAGE_BYTES // link.max_job_size)
    rows, size = [], 0
    while walk.found and limit and size < _PAGE_BYTES:
        ids = walk.found[: min(step, limit)]
        del walk.found[: len(ids)]
        limit -= len(ids)
        for job in look_at(link, queue, state, ids):
            size += len(job.data)
            if containing in job.data:
                rows.append(as_row(link, queue, state, job))
    return Page(rows, json.encode(walk).decode() if walk.found or walk.missing > 0 else None)


def look_at(link: Link, queue: str, state: State, ids: list[int]) -> list[Job]:
    """Read those of these jobs that are in a queue and a state."""
    reports = on_jobs(link, ids, link.address.tube(queue))
    ids = [id for id in ids if id in reports and reports[id].state == STATE_NAMES.get(state)]
    answers = link.run([b"peek %d\r\n" % id for id in ids])
    bare_name = link.address.bare.get(queue)
    jobs = [open_job(id, each[1], bare_name) for each in answers if (id := job_id(each))]
    for job in jobs:
        job.learn(reports[job.id], link.max_job_size)
    return jobs


def as_row(link: Link, queue: str, state: State, job: Job) -> Row:
    """Describe a job that has its report."""
    origin = job.origin()
    entry = Entry(queue, job.data, 1, link.address.priority(origin.pri), origin.id)
    entry.history, entry.failed = job.history, state == "failed"
    if not entry.id and (state in ("delayed", "failed") or job.history or b"\n" in job.data):
        entry.id = job.own_id()  # Only a simply ready line may go without one.
    if state == "delayed":
        entry.delay = job.known.time_left + 1  # The server rounds it down.
    return Row(entry, job.id, state, origin.since)


def first_id(link: Link, tube: bytes, state: State) -> int | None:
    """The id of the job that is first in a state, if the server shows that."""
    if state not in ("ready", "delayed", "failed"):
        return None
    return job_id(link.run_in(tube, [b"peek-%b\r\n" % STATE_NAMES[state].encode()])[0])


class _Lister:
    """Finds the ids of one tube's jobs in one state."""

    def __init__(self, link: Link, tube: bytes, state: State) -> None:
        self._link = link
        self._tube = tube
        self._state: State = state

    def begin(self) -> _Walk:
        count = on_tubes(self._link, [self._tube])[0].count(self._state)
        if not count:
            return _Walk(0)
        first = first_id(self._link, self._tube, self._state)
        if first and count == 1:
            return _Walk(0, found=[first])
        walk = _Walk(count, [_Gap(1, self._newest_id(first or 0), -1)])
        self.go_on(walk)
        if self._state == "failed" and walk.missing > 0 and count <= _MOST_TURNED:
            found = {*walk.found, *self._turn_over(count)}
            if len(found) >= count:
                return _Walk(0, found=sorted(found))
        return walk

    def go_on(self, walk: _Walk) -> None:
        """Walk one leg, and add what it finds in claim order."""
        if walk.missing <= 0:
            return
        self._jump_to_first(walk)
        found: list[JobReport] = []
        walked, size = 0, 32
        while walked < LEG_IDS and len(found) < min(walk.missing, _LEG_JOBS):
            if (gap := next((gap for gap in walk.gaps if gap.step), None)) is None:
                break
            ids = self._cut(walk, gap, size)
            reports = on_jobs(self._link, ids, self._tube).values()
            here = [each for each in reports if each.state == STATE_NAMES[self._state]]
            found += here
            walked, size = walked + len(ids), min(size * 2, 1000)
            walk.barren = 0 if here else walk.barren + len(ids)
            if walk.barren >= BARREN_IDS:
                walk.barren, gap.step = 0, -1 if gap.step == 1 else 0
        # A leg that walks nothing has seen that the first job, too, is none that it has missed.
        walk.missing = walk.missing - len(found) if walked else 0
        walk.found += [each.id for each in sorted(found, key=lambda each: (each.pri, each.id))]

    def _jump_to_first(self, walk: _Walk) -> None:
        """Go on at the first job if it is new, so a caller that removes them reaches them all."""
        if first := first_id(self._link, self._tube, self._state):
            for gap in walk.gaps:
                if gap.low <= first <= gap.high:
                    walk.gaps.remove(gap)
                    below = [_Gap(gap.low, first - 1, -1)] if gap.low < first else []
                    walk.gaps, walk.barren = [_Gap(first, gap.high, 1), *walk.gaps, *below], 0
                    return

    @staticmethod
    def _cut(walk: _Walk, gap: _Gap, size: int) -> range:
        whole = range(gap.low, gap.high + 1)
        if gap.step == 1:
            ids, gap.low = whole[:size], gap.low + size
        else:
            ids, gap.high = whole[-size:], gap.high - size
        if gap.low > gap.high:
            walk.gaps.remove(gap)
        return ids

    def _newest_id(self, at_least: int) -> int:
        """Only a put tells how far the ids have come. For a while after, the count of puts does."""
        link = self._link
        [(_, body)] = link.run([b"stats\r\n"])
        puts = int(fields(body)["total-jobs"])
        if time.monotonic() - link.id_lead[1] > _PROBE_EVERY:
            tube = b"%b;probe;" % link.address.namespace.encode()
            [answer] = link.run_in(tube, [b"put %d 1 1 0\r\n\r\n" % LARGEST])
            if (id := job_id(answer)) is None:  # It is draining.
                return at_least + puts + LEG_IDS
            link.run([b"delete %d\r\n" % id])
            link.id_lead = id - puts, time.monotonic()
        return puts + link.id_lead[0] + _FAILED_PUTS

    def _turn_over(self, count: int) -> set[int]:
        """Bury each buried job again, which shows the next one and ends in the same order."""
        link = self._link
        seen: set[int] = set()
        for _ in range(count):
            id = first_id(link, self._tube, "failed")
            if not id or id in seen or link.deadline - time.monotonic() < 3:
                break
            if report := on_job(link, id):
                seen.add(id)
                (_, now), *_ = link.run([b"stats-job %d\r\n" % id, *burial(id, report.pri)])
                if b"\nstate: buried" not in now.replace(b'"', b""):  # Someone has just kicked it.
                    link.run([b"kick-job %d\r\n" % id])
        return seen
