"""Reserving a claim's jobs, and finding out which of them have been reserved before."""

from math import inf

from workline.drivers.beanstalkd import notes
from workline.drivers.beanstalkd.jobs import Job, open_job
from workline.drivers.beanstalkd.link import Link
from workline.drivers.beanstalkd.reports import TubeReport, job_id, on_job, on_jobs, read_tube
from workline.drivers.records import Piece, Want

_RESERVE = b"reserve-with-timeout 0\r\n"
#: The server gives whole seconds, so in a delay's last one it is asked this often.
_SOON = 0.1
#: At each delete the server looks through all that the connection has reserved.
_MOST = 1000


def reserve(link: Link, queue: str, want: Want) -> tuple[list[Job], TubeReport]:
    """Reserve the ready jobs that a request has room for, and report on the tube after that."""
    bare_name = link.address.bare.get(queue)
    ask_tube = b"stats-tube %b\r\n" % link.address.tube(queue)
    jobs: dict[int, Job] = {}
    count, space = 1, want.size
    while True:
        *answers, about_tube = link.run([_RESERVE] * count + [ask_tube])
        tube = read_tube(about_tube)
        # The others are TIMED_OUT or DEADLINE_SOON, and both mean that nothing was ready.
        got = [(int(line.split()[1]), body) for line, body in answers if line[:1] == b"R"]
        jobs |= {id: open_job(id, body, bare_name) for id, body in got}
        sizes = [len(body) for _, body in got]
        space -= sum(sizes)
        fit = -(-space // max([1, *sizes])) if len(got) == count else 0
        count = min(min(want.count, _MOST) - len(jobs), tube.claimable, fit)
        if count <= 0:
            return list(jobs.values()), tube


def examine(link: Link, jobs: list[Job]) -> list[Job]:
    """Add the server's counts to the histories of jobs just reserved. Returns the poison ones.

    Jobs of one priority come in order of id, so one that has come back is ahead of all that were
    never out. If both ends of a rising series are such first-timers, so is everything between.
    """
    ids = [job.id for job in jobs]
    tagged = [job.id for job in jobs if job.tag]  # These may have been kicked in between.
    reports = on_jobs(link, list({*ids[:1], *ids[-1:], *tagged}))
    ends = {(each.pri, each.reserves, each.delay) for each in reports.values()}
    if ids != sorted(ids) or len(ends) != 1 or ends.pop()[1:] != (1, 0):
        reports |= on_jobs(link, [id for id in ids if id not in reports])
    size = link.max_job_size
    return [job for job in jobs if job.id in reports and job.learn(reports[job.id], size)]


def pieces(jobs: list[Job]) -> list[Piece]:
    """Present jobs as rows, with their ids as seqs. Neighbours with no history share a row."""
    runs: list[tuple[Job, list[bytes]]] = []
    following = None
    for job in jobs:
        plain = job.name is not None and not job.history and b"\n" not in job.data
        if plain and job.id == following:
            runs[-1][1].append(job.data)
        else:
            runs.append((job, [job.data]))
        following = job.id + 1 if plain else None
    return [Piece(first.id, len(lines), b"\n".join(lines), first.history) for first, lines in runs]


def next_chance(link: Link, queue: str, tube: TubeReport) -> float:
    """The seconds until a reserve may get a job, if nobody puts one."""
    if tube.claimable:
        return 0.0
    if tube.pause:
        return max(notes.pause_left(link, queue, tube) - 1, _SOON)
    if not tube.current_jobs_delayed:
        return inf
    [soonest] = link.run_in(link.address.tube(queue), [b"peek-delayed\r\n"])
    report = on_job(link, job_id(soonest))
    return max(report.time_left if report else 0, _SOON)
