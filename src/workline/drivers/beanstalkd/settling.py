"""Carrying out verdicts on reserved jobs. Whatever is put is put before anything is deleted."""

import logging
import time
from collections.abc import Sequence

from msgspec import json

from workline.drivers.beanstalkd import notes
from workline.drivers.beanstalkd.address import whole_seconds
from workline.drivers.beanstalkd.jobs import Job
from workline.drivers.beanstalkd.link import Link
from workline.drivers.beanstalkd.reports import on_jobs, on_tubes
from workline.drivers.beanstalkd.storing import Batch, Refused, new_jobs, store, successor
from workline.drivers.records import Action, Verdict
from workline.errors import InvalidMessage, UsageError
from workline.history import History

log = logging.getLogger("workline")

#: A verdict, and the reserved jobs that it covers.
Ruling = tuple[Verdict, list[Job]]

_NO_HISTORY = (b"", b"{}")


def fetch_reports(link: Link, jobs: Sequence[Job]) -> None:
    """Give each job that still exists its report, if it has none."""
    reports = on_jobs(link, [job.id for job in jobs if not job.report])
    for job in jobs:
        job.report = job.report or reports.get(job.id)


def settle(link: Link, queue: str, rulings: Sequence[Ruling]) -> None:
    """Carry out verdicts. If the server refuses a follow-up, it raises and nothing has changed."""
    follow_ups: list[Batch] = []
    deleted: list[int] = []
    kept: list[tuple[Verdict, Job]] = []
    for verdict, jobs in rulings:
        if verdict.follow_ups:
            try:
                follow_ups += new_jobs(link, verdict.follow_ups)
            except (InvalidMessage, UsageError) as error:
                verdict = _for_unsendable_follow_up(queue, verdict, error)
        if verdict.action == Action.ACK:
            deleted += [job.id for job in jobs]
        else:
            kept += [(verdict, job) for job in jobs]
    if follow_ups:
        store(link, follow_ups)
    commands = _bring_back(link, queue, kept) if kept else []
    link.run(commands + [b"delete %d\r\n" % id for id in deleted])


def _bring_back(link: Link, queue: str, kept: list[tuple[Verdict, Job]]) -> list[bytes]:
    """Store the new histories, and return the commands that end these reservations."""
    tube = link.address.tube(queue)
    if pause := max(verdict.pause for verdict, _ in kept):
        [report] = on_tubes(link, [tube])
        if pause > notes.pause_left(link, queue, report) - 1:
            notes.pause(link, queue, pause)
    fetch_reports(link, [job for _, job in kept])
    kept = [(verdict, job) for verdict, job in kept if job.report]
    successors: dict[int, Batch] = {}
    for verdict, job in kept:
        if _changes_history(verdict, job):
            job.history, failed = verdict.history, verdict.action == Action.FAIL
            new = successor(link, job, tube, id=verdict.id, delay=verdict.delay, failed=failed)
            successors |= {job.id: new} if new else {}
    try:
        store(link, list(successors.values()))
    except Refused:  # Workers must be able to go on, and an attempt goes uncounted.
        successors = {}
    return [
        b"delete %d\r\n" % job.id if job.id in successors else as_it_stands(verdict, job)
        for verdict, job in kept
    ]


def _changes_history(verdict: Verdict, job: Job) -> bool:
    if verdict.action != Action.RETRY:
        return verdict.action == Action.FAIL
    return verdict.history != job.history and not {verdict.history, job.history} <= {*_NO_HISTORY}


def as_it_stands(verdict: Verdict, job: Job) -> bytes:
    """The command that buries or releases a reserved job without changing its body."""
    if verdict.action == Action.FAIL:
        return b"bury %d %d\r\n" % (job.id, job.known.pri)
    return b"release %d %d %d\r\n" % (job.id, job.known.pri, whole_seconds(verdict.delay))


def _for_unsendable_follow_up(queue: str, verdict: Verdict, error: Exception) -> Verdict:
    why = f"Its handler succeeded, but its follow-ups were refused. {error}"
    log.error("Job %d on %s has failed, and is kept: %s", verdict.seq, queue, why)
    history = History(attempts=1, error=why, error_at=time.time())
    return Verdict(Action.FAIL, verdict.seq, id=verdict.id, history=json.encode(history))
