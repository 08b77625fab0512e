"""Notes and pauses. A note is one delayed job in a tube of its own, and expires with the delay."""

from math import inf
from urllib.parse import quote, unquote

from workline.drivers.beanstalkd.address import LARGEST, whole_seconds
from workline.drivers.beanstalkd.link import Link
from workline.drivers.beanstalkd.reports import TubeReport, job_id, on_job, on_tubes
from workline.errors import UsageError

_PAUSE = "pause"
_LONGEST_TUBE = 200
#: A pause with more than this left is one until further notice.
_ENDLESS = LARGEST * 3 // 4
_PEEKS = [b"peek-delayed\r\n", b"peek-ready\r\n"]


def write(link: Link, kind: str, name: str, value: bytes, keep: float) -> None:
    """Replace a note. One that the server refuses, as it does when draining, is dropped."""
    tube = _tube(link, kind, name)
    put = b"put %d %d 1 %d\r\n%b\r\n" % (LARGEST, whole_seconds(keep), len(value), value)
    while True:
        old = link.run_in(tube, [*_PEEKS, put] if keep else _PEEKS)[:2]
        deleted = link.run([b"delete %d\r\n" % id for id in map(job_id, old) if id])
        if keep or not deleted:  # Writers that raced have left several, and a removal takes all.
            return


def read(link: Link, kind: str, name: str | None) -> dict[str, bytes]:
    """Read the notes of a kind, or the one with this name."""
    names = [name] if name is not None else names_of(link, kind)
    found = {each: _peek(link, _tube(link, kind, each)) for each in names}
    return {each: value for each, (id, value) in found.items() if id}


def names_of(link: Link, kind: str) -> list[str]:
    """The names of a kind's notes, which may have expired."""
    prefix = _tube(link, kind, "").decode()
    tubes = [tube for tube in link.tubes() if tube.startswith(prefix)]
    return [unquote(tube.removeprefix(prefix).replace("$", "%")) for tube in tubes]


def drop_expired(link: Link) -> None:
    """Delete the expired notes of the namespace, such as those of workers that were killed."""
    prefix = f"{link.address.namespace};"
    tubes = [t.encode() for t in link.tubes() if t.startswith(prefix) and t.count(";") == 2]
    for tube, report in zip(tubes, on_tubes(link, tubes), strict=True):
        if report.current_jobs_ready and (id := job_id(link.run_in(tube, _PEEKS)[1])):
            link.run([b"delete %d\r\n" % id])


def pause(link: Link, queue: str, seconds: float) -> None:
    """Pause a tube, and keep a note of it, since the server forgets a tube that is left empty."""
    tube = link.address.tube(queue)
    write(link, _PAUSE, queue, b"Queue %b is paused." % queue.encode(), seconds)
    link.run_in(tube, [b"pause-tube %b %d\r\n" % (tube, whole_seconds(seconds))])


def paused_queues(link: Link) -> list[str]:
    """The queues that have a note of a pause."""
    return names_of(link, _PAUSE)


def pause_left(link: Link, queue: str, report: TubeReport) -> float:
    """How long a queue stays paused: 0 if it isn't, and `inf` if that has no end."""
    if report.cmd_pause_tube:  # The server knows, and any tool may have changed it since the note.
        left = report.pause_time_left + 1 if report.pause else 0
    else:
        id, _ = _peek(link, _tube(link, _PAUSE, queue))
        note = on_job(link, id)
        left = note.time_left + 1 if note else 0
    return inf if left > _ENDLESS else left


def restore_pause(link: Link, queue: str) -> None:
    """Pause a tube again if the server has forgotten that it was."""
    tube = link.address.tube(queue)
    [report] = on_tubes(link, [tube])
    if not report.cmd_pause_tube and (left := pause_left(link, queue, report)):
        link.run([b"pause-tube %b %d\r\n" % (tube, whole_seconds(left))])


def _peek(link: Link, tube: bytes) -> tuple[int | None, bytes]:
    [answer] = link.run_in(tube, _PEEKS[:1])
    return job_id(answer), answer[1]


def _tube(link: Link, kind: str, name: str) -> bytes:
    parts = (quote(part, safe="") for part in (link.address.namespace, kind, name))
    tube = ";".join(parts).replace("~", "%7E").replace("%", "$")
    if len(tube) > _LONGEST_TUBE:
        raise UsageError(f"{name!r:.60} is too long to name a beanstalkd tube. Use a shorter name.")
    return tube.encode()
