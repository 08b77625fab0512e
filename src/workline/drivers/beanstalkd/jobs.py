"""Reading a job as a message, whoever put it and whatever the server has done with it since."""

import time
import zlib
from codecs import BOM_UTF8
from typing import Annotated

from msgspec import Meta, Raw, Struct, json
from msgspec.structs import replace

from workline import envelope
from workline.drivers.beanstalkd import trailer
from workline.drivers.beanstalkd.reports import JobReport
from workline.drivers.beanstalkd.trailer import Tag
from workline.history import MAX_CRASHES, History, read_history

_VANISHED = "Its worker died or stopped answering while it ran alone."
_UNEXPLAINED = json.encode(
    History(error="It was buried by another client, or its job had no room for the reason.")
)


class _Shape(Struct, array_like=True, gc=False):
    """What the envelopes of all versions begin with."""

    version: Annotated[int, Meta(ge=1)]
    id: Annotated[str, Meta(min_length=1, max_length=100)]
    name: str
    body: Raw


class _OwnShape(_Shape, array_like=True, gc=False):
    """In a bare queue, only an id like ours tells an envelope from a body that is a list."""

    id: Annotated[str, Meta(pattern="^[0-9a-f]{26}$")]


_read_shape = json.Decoder(_Shape).decode
_read_own_shape = json.Decoder(_OwnShape).decode
_read_json = json.Decoder(Raw).decode


class Job(Struct, gc=False):
    """A job, opened."""

    id: int
    #: Its body without the trailer.
    payload: bytes
    #: The message as the layers above read it: the payload, in an envelope if it is bare.
    data: bytes
    #: The name in that envelope, or None if there is none.
    name: str | None
    bare: bool = False
    tag: Tag | None = None
    history: bytes = b""
    #: It is fetched only when it is needed.
    report: JobReport | None = None

    @property
    def known(self) -> JobReport:
        """Its report, which has been fetched."""
        assert self.report
        return self.report

    @property
    def newer(self) -> bool:
        """Whether a later version wrote its trailer, so that it must be left as it is."""
        return self.tag is not None and self.tag.workline > trailer.VERSION

    def origin(self) -> Tag:
        """Its id, if it has a tag or is bare, and its first priority and time."""
        if self.tag and not self.newer:
            return self.tag
        report = self.known
        since = int(time.time()) - report.age + report.delay
        if report.state != "delayed":
            since = min(since, int(time.time()))
        return Tag(trailer.VERSION, _made_up_id(self) if self.bare else "", report.pri, since)

    def own_id(self) -> str:
        """The id in its envelope, or a made-up one if it is unreadable."""
        return _made_up_id(self) if self.name is None else _read_shape(self.data).id

    def learn(self, report: JobReport, max_job_size: int) -> bool:
        """Add what the server has counted to its history. Returns whether it is poison."""
        self.report = report
        if report.state == "buried":
            self.history = self.history if self.tag and self.tag.failed else _UNEXPLAINED
            return False
        if self.tag and self.tag.failed:
            self.history = b""
        # A job that was buried as it stood keeps its counters, so a kick forgives its lapses.
        lapses = max(0, report.lapses - (MAX_CRASHES + 1) * report.kicks * (self.tag is None))
        # With no room for a trailer, it is retried by release, so those are its attempts.
        cramped = not self.tag and len(self.payload) + trailer.room(self.bare) > max_job_size
        attempts = report.releases if cramped else 0
        if self.name is None or not (lapses or attempts):
            return False
        history = read_history(self.history)
        history = replace(history, attempts=history.attempts + attempts)
        if self.name == envelope.VALUE:
            history = replace(history, attempts=history.attempts + lapses)
        elif lapses:
            # The first lapse makes it a suspect, and a suspect runs alone.
            history = replace(
                history, suspect=True, crashes=history.crashes + lapses - 1 + history.suspect
            )
            if history.crashes > read_history(self.history).crashes:
                history = replace(history, error=_VANISHED, traceback="", error_at=time.time())
        self.history = json.encode(history)
        return bool(lapses) and history.crashes >= MAX_CRASHES


def open_job(id: int, body: bytes, bare_name: str | None) -> Job:
    """Open a job of a queue whose bare bodies, if it has declared any, have this name."""
    payload, tag, history = trailer.detach(body) if b"\n" in body else (body, None, b"")
    job = Job(id, payload, payload, None, False, tag, history)
    if tag and job.newer:
        job.data = json.encode([envelope.VERSION + 1, tag.id[:100] or _made_up_id(job)])
        return job
    try:
        job.name = (_read_shape if bare_name is None else _read_own_shape)(payload).name
    except (ValueError, RecursionError):
        _enclose(job, bare_name or envelope.VALUE)
    if history and job.name is not None:
        try:
            read_history(history)
        except ValueError:  # Another tool has edited it, which must not stop a worker.
            job.history = b""
    return job


def _enclose(job: Job, name: str) -> None:
    try:
        value = bytes(_read_json(job.payload.removeprefix(BOM_UTF8)))
    except (ValueError, RecursionError):
        return  # The layers above fail it as unreadable.
    id = job.tag.id if job.tag and job.tag.id else _made_up_id(job)
    job.data = json.encode([envelope.VERSION, id, name, Raw(value.replace(b"\n", b" "))])
    job.name, job.bare = name, True


def _made_up_id(job: Job) -> str:
    # The server uses a job's number again after a restart.
    return f"job-{job.id}-{zlib.crc32(job.payload):08x}"
