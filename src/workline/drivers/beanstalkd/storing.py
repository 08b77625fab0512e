"""Putting jobs: new messages, and messages that become new jobs to change their history."""

import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from workline import envelope
from workline.drivers.beanstalkd import trailer
from workline.drivers.beanstalkd.address import whole_seconds
from workline.drivers.beanstalkd.jobs import Job, open_job
from workline.drivers.beanstalkd.link import Link
from workline.drivers.beanstalkd.refusals import refuse
from workline.drivers.beanstalkd.reports import job_id
from workline.drivers.beanstalkd.trailer import Tag
from workline.drivers.records import Entry
from workline.errors import InvalidMessage, Unavailable

#: No job can be put as buried. It is delayed this long, so that nobody takes it before it is.
_UNTIL_BURIED = 60


class Refused(Unavailable):
    """The server is draining or out of memory. It answered, so the connection is still good."""


class Batch(Struct, gc=False):
    """Jobs to put that differ only in their bodies."""

    tube: bytes
    bodies: list[bytes]
    pri: int
    delay: int
    ttr: int
    buried: bool = False


def store(link: Link, batches: Sequence[Batch]) -> None:
    """Put jobs in order. If the server refuses one, the others are deleted again."""
    commands: list[bytes] = []
    burials: list[tuple[int, int]] = []
    tube = None
    for batch in batches:
        if batch.tube != tube:
            commands.append(b"use %b\r\n" % (tube := batch.tube))
        if batch.buried:
            burials += [(len(commands) + n, batch.pri) for n in range(len(batch.bodies))]
        delay = _UNTIL_BURIED if batch.buried else batch.delay
        put = b"put %d %d %d %%d\r\n%%b\r\n" % (batch.pri, delay, batch.ttr)
        commands += [put % (len(body), body) for body in batch.bodies]
    answers = link.run(commands)
    if refusals := [line for line, _ in answers if not line.startswith((b"INSERTED ", b"USING "))]:
        stored = [job_id(each) for each in answers if each[0].startswith((b"INSERTED", b"BURIED"))]
        link.run([b"delete %d\r\n" % id for id in stored if id])
        raise Refused(
            f"{link.address.location} answered a put with {refusals[0].decode()}. "
            "It takes jobs again when it is out of drain mode and has memory and disk space."
        )
    ids = [(job_id(answers[index]) or 0, pri) for index, pri in burials]
    link.run([command for id, pri in ids for command in burial(id, pri)])


def burial(id: int, pri: int) -> tuple[bytes, bytes]:
    """The commands that bury a job which nobody has reserved."""
    return b"reserve-job %d\r\n" % id, b"bury %d %d\r\n" % (id, pri)


def new_jobs(link: Link, entries: Sequence[Entry]) -> list[Batch]:
    """Make the jobs for entries, or raise `UsageError` or `InvalidMessage`. It does no I/O."""
    address, batches = link.address, []
    for entry in entries:
        if entry.key or entry.slot:
            refuse("unique_by" if not entry.key else "latest_by" if entry.slot else "ordered_by")
        if entry.group or entry.gate:
            refuse("send_group")
        bodies = entry.data.split(b"\n", entry.count - 1)
        if (name := address.bare.get(entry.queue)) is not None:
            bodies = [_bare_body(line, entry.queue, name) for line in bodies]
        _check_size(link, max(map(len, bodies)), bare=name is not None)
        tube, pri = address.tube(entry.queue), address.pri(entry.priority)
        delay = whole_seconds(entry.delay)
        if entry.history or entry.failed or (entry.id and not entry.data.startswith(b"[")):
            tag = Tag(trailer.VERSION, entry.id, pri, int(time.time()) + delay, entry.failed)
            blank = open_job(0, bodies[0], name).bare
            body = trailer.attach(bodies[0], tag, entry.history, blank, link.max_job_size)
            bodies = [body or bodies[0]]
        batches.append(Batch(tube, bodies, pri, delay, address.ttr(entry.queue), entry.failed))
    return batches


def successor(
    link: Link, job: Job, tube: bytes, *, id: str, delay: float, failed: bool
) -> Batch | None:
    """Make the job that takes another's place with its history, if the history can be made to fit.

    A new job is the last of its priority, so it gets the number just before that priority's.
    """
    if job.newer:
        return None
    tag = replace(origin := job.origin(), id=id or origin.id, failed=failed)
    body = trailer.attach(job.payload, tag, job.history, job.bare, link.max_job_size)
    if body is None:
        return None
    return Batch(tube, [body], max(tag.pri - 1, 0), whole_seconds(delay), job.known.ttr, failed)


def _bare_body(line: bytes, queue: str, name: str) -> bytes:
    (opened,) = envelope.read(line, 1)
    if opened.name != name:
        raise InvalidMessage(
            f"{opened.name or 'The value'} was not sent: the bare queue {queue} holds only "
            f"{name or 'plain values'}, since a bare body has no type name. Use another queue."
        )
    if opened.signature or (opened.meta and not _only_traces(opened.read_meta())):
        raise InvalidMessage(
            f"{name or 'The value'} was not sent: a bare body on {queue} has no place for "
            "headers=, expires_in= or a signature. Send it without them."
        )
    return bytes(opened.body)


def _only_traces(meta: envelope.Meta) -> bool:
    """A tracer adds W3C's headers to every send, and a message can do without them."""
    traces = meta.headers.keys() <= {"traceparent", "tracestate", "baggage"}
    return traces and meta == envelope.Meta(headers=meta.headers)


def _check_size(link: Link, size: int, bare: bool) -> None:
    if size > (limit := link.max_job_size - trailer.room(bare)):
        raise InvalidMessage(
            f"A message was not sent: it takes {size:,} bytes, and this beanstalkd has room for "
            f"{limit:,}. Raise that with its -z option, or send a reference to the data."
        )
