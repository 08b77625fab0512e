"""What a suite is made of: cells, which are measured, and rows, which compare them."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from benchmarks.job import Job
from benchmarks.measures import Figures
from benchmarks.trial import Trial

#: The unit of each figure. More is better for those in `MORE_IS_BETTER`, and less for the rest.
FIGURES = {
    "send": "/s",
    "drain": "/s",
    "rate": "/s",
    "of ideal": "%",
    "pick-up": " ms",
    "stats": " ms",
    "import": " ms",
    "bytes": " B",
    "memory": " MB",
    "supervisor memory": " MB",
    "cpu": "%",
    "memory growth": "%",
    "descriptors growth": "%",
    "storage growth": "%",
}
MORE_IS_BETTER = {"send", "drain", "rate", "of ideal"}


@dataclass(frozen=True)
class Cell:
    """One measure of one job. Rows that name the same cell share its runs."""

    measure: Callable[[Trial], Figures]
    job: Job
    #: What a row calls it.
    label: str = field(compare=False)
    #: For a measure that is long, exact, or already a median.
    once: bool = False

    def scaled(self, scale: float) -> Job:
        """Its job at a fraction of the size, though never too small to time."""
        count, ballast, seconds = self.job.count, self.job.ballast, self.job.seconds
        return replace(
            self.job,
            count=min(count, max(40, round(count * scale))),
            ballast=round(ballast * scale),
            seconds=min(seconds, max(2, seconds * scale)),
        )

    def __str__(self) -> str:
        changed = [
            f"{option.name}={value}"
            for option in fields(Job)[2:]
            if (value := getattr(self.job, option.name)) != option.default
        ]
        return " ".join([self.job.backend, self.job.contender, self.measure.__name__, *changed])


@dataclass(frozen=True)
class Row:
    """One figure of workline's, with its target if it has one."""

    name: str
    figure: str
    ours: Cell
    #: The ratio is ours against the best of these, turned so that more is better.
    rivals: tuple[Cell, ...] = ()
    #: The least ratio, or with no rivals the worst figure, that meets the target.
    target: float | None = None
    #: Measured and shown, but no part of the ratio.
    beside: tuple[Cell, ...] = ()

    @property
    def cells(self) -> tuple[Cell, ...]:
        return (self.ours, *self.rivals, *self.beside)

    def judge(self, values: dict[Cell, float]) -> dict[str, Any]:
        """Make this row's entry in the results from the cells that have a value."""
        sign = 1 if self.figure in MORE_IS_BETTER else -1
        ours = values.get(self.ours)
        rivals = [cell for cell in self.rivals if cell in values]
        best = max(rivals, key=lambda cell: sign * values[cell], default=None)
        ratio = (ours / values[best]) ** sign if ours and best else None
        if ours is None:
            verdict = "not measured"
        elif self.target is None:
            verdict = ""
        elif not self.rivals:
            verdict = "met" if sign * ours >= sign * self.target else "missed"
        elif ratio is not None and ratio < self.target:
            verdict = "missed"
        else:  # a rival that didn't run might have been the best
            verdict = "met" if len(rivals) == len(self.rivals) else "incomplete"
        others = sorted(values.keys() - {self.ours}, key=lambda cell: -sign * values[cell])
        return {
            "backend": self.ours.job.backend,
            "name": self.name,
            "unit": FIGURES[self.figure],
            "more_is_better": sign > 0,
            "workline": ours,
            "others": {cell.label: values[cell] for cell in others},
            "against": best and best.label,
            "ratio": ratio,
            "target": self.target,
            "target_is_ratio": bool(self.rivals),
            "verdict": verdict,
        }
