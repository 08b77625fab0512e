"""One process's claims on one queue.

A reservation belongs to its connection, so the claims and their leases are kept here and not in
the server. While a lease lasts, a thread touches its jobs often enough for their time-to-run.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from msgspec import Struct

from workline import envelope
from workline.drivers.base import PATIENCE
from workline.drivers.beanstalkd import notes, reserving, settling
from workline.drivers.beanstalkd.address import Address
from workline.drivers.beanstalkd.jobs import Job
from workline.drivers.beanstalkd.link import Link, deadline_from_now
from workline.drivers.beanstalkd.storing import Refused
from workline.drivers.records import Action, Claim, Reply, Settlement, Verdict, Want
from workline.errors import BackendError, Unavailable
from workline.history import MAX_CRASHES

log = logging.getLogger("workline")

#: An expired claim is left this long for its own process's sweep. Then anyone may have its jobs.
GRACE = 1.5
_TICK = 0.1
_STALL = 0.6
#: The tending thread ends after this many ticks with no claim.
_IDLE_TICKS = 20


class _Reservation(Struct, gc=False):
    """What is left of a claim. Times are monotonic."""

    jobs: dict[int, Job]
    expires_at: float
    #: No job's time-to-run began before this.
    touched_at: float
    #: The shortest time-to-run among its jobs. Until that is known, the shortest there can be.
    ttr: int = 1

    def covered_by(self, verdict: Verdict) -> list[Job]:
        span = range(verdict.seq, verdict.seq + verdict.count)
        ids = span if verdict.count <= len(self.jobs) else filter(span.__contains__, self.jobs)
        return [self.jobs[id] for id in ids if id in self.jobs]


class Holder:
    """The connection that reserves from a queue, and the claims on it. Threads may share it."""

    def __init__(self, address: Address, queue: str) -> None:
        self._address = address
        self._queue = queue
        self._tube = address.tube(queue)
        self._lock = threading.Lock()
        self._link: Link | None = None
        self._claims: dict[str, _Reservation] = {}
        self._tending = False

    def open(self) -> None:
        """Connect, which keeps the tube in being."""
        with self._turn() as deadline:
            self._connect(deadline)

    def exchange(self, settlements: Sequence[Settlement], want: Want | None) -> Reply:
        """As `Driver.exchange`."""
        with self._turn() as deadline:
            link = self._connect(deadline)
            reply = Reply([s.token for s in settlements if not self._settle(link, s)])
            if want and want.token in self._claims:
                reply.claim, reply.retry_in = self._present(want.token), 0.0
            elif want:
                reply.retry_in = self._claim(link, want)
                reply.claim = self._present(want.token) if want.token in self._claims else None
            return reply

    def renew(self, tokens: Sequence[str], lease: float) -> list[str]:
        """Renew those of these claims that are still held here, and return their tokens."""
        if not any(token in self._claims for token in tokens):
            return []
        with self._turn():
            held = [token for token in tokens if self._still_holds(token)]
            for token in held:
                self._claims[token].expires_at = time.monotonic() + lease
            return held

    def abandoned(self, tokens: Sequence[str] | None) -> list[Claim]:
        """As `Driver.abandoned`, for the claims held here."""
        with self._turn():
            now = time.monotonic()
            if tokens is None:
                tokens = [token for token, each in self._claims.items() if each.expires_at <= now]
            return [self._present(token) for token in tokens if self._still_holds(token)]

    def close(self) -> None:
        """Disconnect, which ends every claim."""
        with suppress(Unavailable), self._turn():
            self._disconnect()

    @contextmanager
    def _turn(self) -> Iterator[float]:
        """Hold the lock, and give the call's deadline."""
        deadline = deadline_from_now()
        if not self._lock.acquire(timeout=PATIENCE):
            raise Unavailable(f"{self._address.location} did not answer. Check that it is up.")
        try:
            if self._link and self._link.alive():
                self._link.deadline = deadline
            else:
                self._disconnect()
            yield deadline
        except Refused:
            raise
        except BaseException:
            self._disconnect()  # It may have reserved jobs that no claim knows of.
            raise
        finally:
            self._lock.release()

    def _connect(self, deadline: float) -> Link:
        if self._link is None:
            self._link = Link(self._address, deadline)
            # For the tube "default" the server refuses the second, as it should.
            self._link.run([b"watch %b\r\n" % self._tube, b"ignore default\r\n"])
            notes.restore_pause(self._link, self._queue)
        return self._link

    def _disconnect(self) -> None:
        # The ids may be other jobs' on the next connection, so no claim outlives this one.
        self._claims = {}
        if self._link:
            self._link.close()
            self._link = None

    def _present(self, token: str) -> Claim:
        return Claim(token, self._queue, reserving.pieces(list(self._claims[token].jobs.values())))

    def _settle(self, link: Link, settlement: Settlement) -> bool:
        if not self._still_holds(settlement.token):
            return False
        claim = self._claims[settlement.token]
        if settlement.if_expired and claim.expires_at > time.monotonic():
            return False
        rulings = [(each, jobs) for each in settlement.verdicts if (jobs := claim.covered_by(each))]
        settling.settle(link, self._queue, rulings)
        for _, jobs in rulings:
            for job in jobs:
                del claim.jobs[job.id]
        if not claim.jobs:
            del self._claims[settlement.token]
        return True

    def _claim(self, link: Link, want: Want) -> float:
        """Make a claim if there are jobs for one, and return its `retry_in`."""
        while True:
            began = time.monotonic()
            reserved, tube = reserving.reserve(link, self._queue, want)
            jobs = {job.id: job for job in reserved}
            self._fence(jobs)
            poison = reserving.examine(link, reserved)
            self._report_lapses(reserved)
            for job in poison:
                self._bury(link, jobs.pop(job.id))
            if jobs:
                self._claims[want.token] = _Reservation(jobs, time.monotonic() + want.lease, began)
                self._start_tending()
            if jobs or not poison:
                return reserving.next_chance(link, self._queue, tube)

    def _fence(self, jobs: dict[int, Job]) -> None:
        """End the claims whose jobs have timed out and come back on this same connection."""
        now = time.monotonic()
        for token, claim in list(self._claims.items()):
            if now - claim.touched_at > claim.ttr / 2 and (back := claim.jobs.keys() & jobs.keys()):
                for id in back:
                    del claim.jobs[id]
                self._let_go(token)

    def _report_lapses(self, jobs: list[Job]) -> None:
        reports = [job.report for job in jobs if job.report]
        # One that has been released has been seen, and logged, before.
        if count := sum(each.lapses > 0 and not each.releases for each in reports):
            log.warning("Recovered %d message(s) on %s whose claim had lapsed.", count, self._queue)

    def _bury(self, link: Link, job: Job) -> None:
        (opened,) = envelope.read(job.data, 1)
        verdict = Verdict(Action.FAIL, job.id, id=opened.id, history=job.history)
        settling.settle(link, self._queue, [(verdict, [job])])
        news = f"crashed its process {MAX_CRASHES} times, and has failed"
        log.error("%s on %s %s", opened.label, self._queue, news)

    def _still_holds(self, token: str) -> bool:
        """Whether a claim's jobs are reserved here, and will be for a while: it touches them.

        A delete would succeed on a job that has timed out, so this is what fences an ack.
        """
        claim, link, now = self._claims.get(token), self._link, time.monotonic()
        if claim is None or link is None:
            return False
        if now - claim.touched_at < claim.ttr / 3:
            return True
        answers = link.run([b"touch %d\r\n" % id for id in claim.jobs])
        if any(line != b"TOUCHED" for line, _ in answers):
            self._let_go(token)
            return False
        jobs = list(claim.jobs.values())
        settling.fetch_reports(link, jobs)
        claim.touched_at, claim.ttr = now, min(job.report.ttr if job.report else 1 for job in jobs)
        return True

    def _let_go(self, token: str) -> None:
        """End a claim so that the server counts a lapse, as it would if this process had died.

        Only a disconnect does that, so the jobs pass through a connection of their own.
        """
        jobs, link = list(self._claims.pop(token).jobs.values()), self._link
        assert link
        settling.fetch_reports(link, jobs)
        reports = [job.report for job in jobs if job.report]
        # The delay keeps other clients off them on the way.
        answers = link.run([b"release %d %d 1\r\n" % (r.id, r.pri) for r in reports])
        ids = [r.id for r, (line, _) in zip(reports, answers, strict=True) if line == b"RELEASED"]
        if ids:
            with (
                suppress(BackendError),
                closing(Link(self._address, link.deadline)) as c,
            ):
                c.run([b"reserve-job %d\r\n" % id for id in ids])

    def _start_tending(self) -> None:
        if not self._tending:
            threading.Thread(target=self._tend, name="workline-toucher", daemon=True).start()
            self._tending = True

    def _tend(self) -> None:
        idle, ticked_at, stalled_at = 0, time.monotonic(), 0.0
        while True:
            time.sleep(_TICK)
            with suppress(BackendError), self._turn():
                idle = 0 if self._claims else idle + 1
                if idle > _IDLE_TICKS:
                    self._tending = False
                    return
                held = [token for token in list(self._claims) if self._still_holds(token)]
                cutoff = time.monotonic() - GRACE
                overdue = [token for token in held if self._claims[token].expires_at < cutoff]
                if overdue and self._link:
                    self._link.ping()
                # What held this thread up, here or in the server, may have held up a renewal too.
                if (now := time.monotonic()) - ticked_at > _STALL:
                    stalled_at = now
                ticked_at = now
                for token in overdue if stalled_at < cutoff else ():
                    self._let_go(token)
