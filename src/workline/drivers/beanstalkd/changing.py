"""Retrying, deleting and moving jobs that a listing has found."""

from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from workline.drivers.base import Change
from workline.drivers.beanstalkd import listing
from workline.drivers.beanstalkd.jobs import Job
from workline.drivers.beanstalkd.link import Link
from workline.drivers.beanstalkd.reports import job_id
from workline.drivers.beanstalkd.settling import as_it_stands
from workline.drivers.beanstalkd.storing import Batch, Refused, store, successor
from workline.drivers.records import Action, Row, State, Verdict


def change(link: Link, rows: Sequence[Row], change: Change, target: str) -> int:
    """As `Driver.change`."""
    changed = 0
    for (queue, state), alike in groupby(rows, lambda row: (row.entry.queue, row.state)):
        if state == "claimed" or (change, state) == ("retry", "ready"):
            continue
        if (change, target) == ("move", queue):
            continue
        # After a restart, an id may be another job's.
        scanned = {row.seq: row.entry.data for row in alike}
        jobs = listing.look_at(link, queue, state, list(scanned))
        jobs = [job for job in jobs if job.data == scanned[job.id]]
        if change == "move":
            changed += _move(link, jobs, state, target)
        else:
            changed += _each(link, b"kick-job" if change == "retry" else b"delete", jobs)
    return changed


def _each(link: Link, command: bytes, jobs: list[Job]) -> int:
    answers = link.run([b"%b %d\r\n" % (command, job.id) for job in jobs])
    return sum(line in (b"KICKED", b"DELETED") for line, _ in answers)


def _move(link: Link, jobs: list[Job], state: State, target: str) -> int:
    tube, failed = link.address.tube(target), state == "failed"
    # Reserving them keeps workers off, so that no message runs in both queues.
    answers = link.run([b"reserve-job %d\r\n" % job.id for job in jobs])
    jobs = [job for job, answer in zip(jobs, answers, strict=True) if job_id(answer)]
    delays = [job.known.time_left + 1 if state == "delayed" else 0 for job in jobs]
    batches = []
    for job, delay in zip(jobs, delays, strict=True):
        new = None
        if job.tag or job.history:
            new = successor(link, job, tube, id="", delay=delay, failed=failed)
        new = new or Batch(tube, [job.payload], 0, delay, job.known.ttr, failed)
        batches.append(replace(new, pri=job.origin().pri))
    try:
        store(link, batches)
    except Refused:
        action = Action.FAIL if failed else Action.RETRY
        verdicts = [Verdict(action, 0, delay=delay) for delay in delays]
        link.run(list(map(as_it_stands, verdicts, jobs)))
        raise
    return _each(link, b"delete", jobs)
