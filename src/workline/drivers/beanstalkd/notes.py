"""Notes and pauses. A note is one delayed job in a tube of its own, and expires with the delay."""

from math import inf
from urllib.parse import quote, unquote

from workline.drivers.beanstalkd.connection import Connection
from workline.drivers.beanstalkd.layout import LARGEST, whole_seconds
from workline.drivers.beanstalkd.reports import TubeReport, job_id, on_job, on_tubes
from workline.errors import UsageError

_PAUSE = "pause"
_LONGEST_TUBE = 200
#: A pause with more than this left is one until further notice.
_ENDLESS = LARGEST * 3 // 4
_PEEKS = [b"peek-delayed\r\n", b"peek-ready\r\n"]


def write(connection: Connection, kind: str, name: str, value: bytes, keep: float) -> None:
    """Replace a note. One that the server refuses, as it does when draining, is dropped."""
    tube = _tube(connection, kind, name)
    put = b"put %d %d 1 %d\r\n%b\r\n" % (LARGEST, whole_seconds(keep), len(value), value)
    while True:
        old = connection.run_in(tube, [*_PEEKS, put] if keep else _PEEKS)[:2]
        deleted = connection.run([b"delete %d\r\n" % id for id in map(job_id, old) if id])
        if keep or not deleted:  # Writers that raced have left several, and a removal takes all.
            return


def read(connection: Connection, kind: str, name: str | None) -> dict[str, bytes]:
    """Read the notes of a kind, or the one with this name."""
    names = [name] if name is not None else names_of(connection, kind)
    found = {each: _peek(connection, _tube(connection, kind, each)) for each in names}
    return {each: value for each, (id, value) in found.items() if id}


def names_of(connection: Connection, kind: str) -> list[str]:
    """The names of a kind's notes, which may have expired."""
    prefix = _tube(connection, kind, "").decode()
    tubes = [tube for tube in connection.tubes() if tube.startswith(prefix)]
    return [unquote(tube.removeprefix(prefix).replace("$", "%")) for tube in tubes]


def drop_expired(connection: Connection) -> None:
    """Delete the expired notes of the namespace, such as those of workers that were killed."""
    prefix = f"{connection.layout.namespace};"
    tubes = [t.encode() for t in connection.tubes() if t.startswith(prefix) and t.count(";") == 2]
    for tube, report in zip(tubes, on_tubes(connection, tubes), strict=True):
        if report.current_jobs_ready and (id := job_id(connection.run_in(tube, _PEEKS)[1])):
            connection.run([b"delete %d\r\n" % id])


def pause(connection: Connection, queue: str, seconds: float) -> None:
    """Pause a tube, and keep a note of it, since the server forgets a tube that is left empty."""
    tube = connection.layout.tube(queue)
    write(connection, _PAUSE, queue, b"Queue %b is paused." % queue.encode(), seconds)
    connection.run_in(tube, [b"pause-tube %b %d\r\n" % (tube, whole_seconds(seconds))])


def paused_queues(connection: Connection) -> list[str]:
    """The queues that have a note of a pause."""
    return names_of(connection, _PAUSE)


def pause_left(connection: Connection, queue: str, report: TubeReport) -> float:
    """How long a queue stays paused: 0 if it isn't, and `inf` if that has no end."""
    if report.cmd_pause_tube:  # The server knows, and any tool may have changed it since the note.
        left = report.pause_time_left + 1 if report.pause else 0
    else:
        id, _ = _peek(connection, _tube(connection, _PAUSE, queue))
        note = on_job(connection, id)
        left = note.time_left + 1 if note else 0
    return inf if left > _ENDLESS else left


def restore_pause(connection: Connection, queue: str) -> None:
    """Pause a tube again if the server has forgotten that it was."""
    tube = connection.layout.tube(queue)
    [report] = on_tubes(connection, [tube])
    if not report.cmd_pause_tube and (left := pause_left(connection, queue, report)):
        connection.run([b"pause-tube %b %d\r\n" % (tube, whole_seconds(left))])


def _peek(connection: Connection, tube: bytes) -> tuple[int | None, bytes]:
    [answer] = connection.run_in(tube, _PEEKS[:1])
    return job_id(answer), answer[1]


def _tube(connection: Connection, kind: str, name: str) -> bytes:
    parts = (quote(part, safe="") for part in (connection.layout.namespace, kind, name))
    tube = ";".join(parts).replace("~", "%7E").replace("%", "$")
    if len(tube) > _LONGEST_TUBE:
        raise UsageError(f"{name!r:.60} is too long to name a beanstalkd tube. Use a shorter name.")
    return tube.encode()
