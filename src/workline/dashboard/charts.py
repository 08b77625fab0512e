"""The geometry of the charts. A template draws it as SVG."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil, floor, log2, log10

from msgspec import Struct

from workline.forecast.flow import between
from workline.forecast.samples import Sample

#: The size of every chart's `viewBox`.
WIDTH, HEIGHT = 600, 100
#: A chart spans as many seconds as there are samples for, but at least these.
_SHORTEST = 30

_Points = list[tuple[float, float]]


class Line(Struct, frozen=True):
    """A series, as SVG paths."""

    name: str
    stroke: str
    area: str


class Chart(Struct, frozen=True):
    """Lines that end now, over `span` seconds and from 0 to `top`."""

    span: float
    top: float
    lines: list[Line]


def backlog_chart(samples: Sequence[Sample], longest: float) -> Chart:
    """The backlog, over at most `longest` seconds."""
    span, kept = _thinned(samples, longest, steps=120)
    return _chart(span, kept[-1].at, {"backlog": [(each.at, each.backlog) for each in kept]})


def rates_chart(samples: Sequence[Sample], longest: float) -> Chart:
    """The messages that came in and went out, a minute."""
    span, kept = _thinned(samples, longest, steps=40)
    flows = [(last.at, flow) for first, last in pairwise(kept) if (flow := between(first, last))]
    flows[:0] = [(kept[0].at, flow) for _, flow in flows[:1]]  # The first rate held from the start.
    series = {
        "in": [(at, 60 * flow.rate_in) for at, flow in flows],
        "out": [(at, 60 * flow.rate_out) for at, flow in flows],
    }
    return _chart(span, kept[-1].at, series)


def _thinned(samples: Sequence[Sample], longest: float, steps: int) -> tuple[float, list[Sample]]:
    """Keep the first sample in each step of the clock, so that a line holds still as it moves."""
    now = samples[-1]
    span = max(_SHORTEST, next(now.at - each.at for each in samples if now.at - each.at <= longest))
    step = 2.0 ** ceil(log2(span / steps))
    # A rate over a sliver of a step would be mostly noise.
    past = [each for each in samples if step / 2 <= now.at - each.at <= span]
    firsts = {each.at // step: each for each in reversed(past)}
    return span, [*reversed(firsts.values()), now]


def _chart(span: float, now: float, series: dict[str, _Points]) -> Chart:
    top = _round_up(max((value for points in series.values() for _, value in points), default=0))
    lines = []
    for name, points in series.items():
        if len(points) > 1:
            xs = [f"{WIDTH * (1 - (now - at) / span):.1f}" for at, _ in points]
            ys = [f"{HEIGHT * (1 - value / top):.1f}" for _, value in points]
            stroke = "M" + " ".join(map(",".join, zip(xs, ys, strict=True)))
            lines.append(Line(name, stroke, f"{stroke} V{HEIGHT} H{xs[0]} Z"))
    return Chart(span, top, lines)


def _round_up(value: float) -> float:
    unit = 10.0 ** floor(log10(max(value, 10)))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= value)
