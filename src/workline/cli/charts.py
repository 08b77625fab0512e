"""Small charts made of text."""

from collections.abc import Sequence

_ACROSS, _UP = " ▏▎▍▌▋▊▉█", " ▁▂▃▄▅▆▇█"


def bar(value: float, most: float, width: int = 24) -> str:
    """A bar that is `width` long at `most`."""
    eighths = round(8 * width * min(1, value / most)) if most else 0
    return "".join(_cell(_ACROSS, eighths - 8 * at) for at in range(width)).rstrip()


def columns(values: Sequence[float], most: float, height: int) -> list[str]:
    """The lines, top first, of a chart with a column for each value."""
    eighths = [round(8 * height * value / most) for value in values]
    levels = reversed(range(height))
    return ["".join(_cell(_UP, each - 8 * level) for each in eighths) for level in levels]


def _cell(blocks: str, eighths: int) -> str:
    return blocks[max(0, min(8, eighths))]
