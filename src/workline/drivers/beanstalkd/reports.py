"""What the server says about a job or a tube."""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct, convert

from workline.drivers.beanstalkd.link import Answer, Link, fields
from workline.drivers.records import State

STATE_NAMES: dict[State, str] = {
    "ready": "ready",
    "delayed": "delayed",
    "claimed": "reserved",
    "failed": "buried",
}


class JobReport(Struct, rename="kebab", gc=False):
    """The reply to `stats-job`. Times are whole seconds, rounded down."""

    id: int
    tube: str
    state: str
    pri: int
    age: int
    delay: int
    ttr: int
    time_left: int
    reserves: int
    releases: int
    buries: int
    kicks: int

    @property
    def lapses(self) -> int:
        """How many of its reservations ended in a disconnect or a timeout."""
        return max(0, self.reserves - self.releases - self.buries - (self.state == "reserved"))


class TubeReport(Struct, rename="kebab", frozen=True):
    """The reply to `stats-tube`. A tube that doesn't exist has all zeros."""

    current_jobs_ready: int = 0
    current_jobs_delayed: int = 0
    current_jobs_reserved: int = 0
    current_jobs_buried: int = 0
    total_jobs: int = 0
    cmd_delete: int = 0
    cmd_pause_tube: int = 0
    pause: int = 0
    pause_time_left: int = 0

    @property
    def claimable(self) -> int:
        """How many jobs a reserve could get now."""
        return 0 if self.pause else self.current_jobs_ready

    def count(self, state: State) -> int:
        """How many of its jobs are in a state."""
        return getattr(self, f"current_jobs_{STATE_NAMES[state]}") if state in STATE_NAMES else 0


def read_tube(answer: Answer) -> TubeReport:
    """Read the answer to `stats-tube`."""
    return convert(fields(answer[1]), TubeReport, strict=False)


def on_tubes(link: Link, tubes: Iterable[bytes]) -> list[TubeReport]:
    """Ask about each of some tubes."""
    return list(map(read_tube, link.run([b"stats-tube %b\r\n" % tube for tube in tubes])))


def on_jobs(link: Link, ids: Sequence[int], tube: bytes = b"") -> dict[int, JobReport]:
    """Ask about some jobs. Those that are gone, or not in `tube` if it is given, are left out."""
    wanted = re.compile(b'\ntube: "?%b"?\n' % re.escape(tube) if tube else b"tube").search
    answers = link.run([b"stats-job %d\r\n" % id for id in ids])
    return {
        id: convert(fields(body), JobReport, strict=False)
        for id, (_, body) in zip(ids, answers, strict=True)
        if wanted(body)
    }


def on_job(link: Link, id: int | None) -> JobReport | None:
    """Ask about one job, if there is one."""
    return on_jobs(link, [id]).get(id) if id else None


def job_id(answer: Answer) -> int | None:
    """The id in the answer to a put, peek or reserve, if that gave one."""
    _, *numbers = answer[0].split(b" ", 2)
    return int(numbers[0]) if numbers else None
