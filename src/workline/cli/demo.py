"""`workline demo`."""

import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from workline.cli import charts
from workline.cli.output import COLOURS
from workline.errors import WorklineError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from workline.demo.shop import Scene

_TITLE = "A busy shop, on a real queue with real workers"
_COLUMNS_A_MINUTE, _HEIGHT = 4, 8


def demo(
    speed: Annotated[
        int, Option(min=50, max=600, help="How many times faster the shop's time runs.")
    ] = 60,
) -> None:
    """Watch a shop's lunch rush pile up and drain, in about 20 seconds."""
    from workline.demo.shop import ORDERS, open_shop

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with open_shop(speed) as shop:
        (_animate if sys.stdout.isatty() else _narrate)(shop.play(), speed)
        receipts = shop.receipts()
    orders = sum(ORDERS)
    if missing := set(range(orders)) - set(receipts):
        raise WorklineError(f"{len(missing)} of the {orders} orders got no receipt.")
    print(
        f"\nEvery order got its receipt: {orders} orders, {len(receipts)} receipts, "
        f"{len(receipts) - orders} sent twice."
    )


def _narrate(scenes: Iterator["Scene"], speed: int) -> None:
    print(f"{_TITLE}, {speed} times as fast.\n\n time  orders  receipts  workers  backlog")
    shown, told = -1, 0
    for scene in scenes:
        if int(scene.minute) > shown:
            shown, queue = int(scene.minute), scene.queue
            print(
                f"{_clock(shown)}  {scene.orders:6}  {scene.receipts:8}  {queue.workers:7}  "
                f"{queue.backlog:7} {charts.bar(queue.backlog, 200, 12):12} {queue.verdict}",
                flush=True,
            )
        for line in list(scene.story.values())[told:]:
            print(f"       {line}", flush=True)
        told = len(scene.story)


def _animate(scenes: Iterator["Scene"], speed: int) -> None:
    from rich.live import Live

    backlogs: list[int] = []
    with Live("Starting a worker...", auto_refresh=False) as live:
        live.refresh()
        for scene in scenes:
            column = int(scene.minute * _COLUMNS_A_MINUTE)
            backlogs += [scene.queue.backlog] * (column + 1 - len(backlogs))
            live.update(_picture(scene, backlogs, speed, live.console.width), refresh=True)


def _picture(scene: "Scene", backlogs: list[int], speed: int, width: int) -> "RenderableType":
    from rich.console import Group
    from rich.panel import Panel
    from rich.text import Text

    queue, width = scene.queue, min(width, 84)
    counts = Text.assemble((_clock(scene.minute), "bold"))
    for label, number in {
        "orders": scene.orders,
        "receipts": scene.receipts,
        "backlog": queue.backlog,
        "workers": queue.workers,
    }.items():
        counts.append(f"    {label} ", "dim").append(f"{number:<3}", "bold")
    most = max(200, *backlogs)
    lines = charts.columns(backlogs[-max(1, width - 10) :], most, _HEIGHT)
    labels = [str(most), *[""] * (_HEIGHT - 2), "0"]
    chart = [
        Text.assemble((f"{label:>4} ", "dim"), (line, "cyan"))
        for label, line in zip(labels, lines, strict=True)
    ]
    verdict = Text.assemble(("email: ", "dim"), (queue.verdict, f"bold {COLOURS[queue.condition]}"))
    story = [Text.assemble((f"{_clock(at)} ", "dim"), line) for at, line in scene.story.items()]
    return Panel(
        Group(counts, "", *chart, "", verdict, "", *story),
        title=_TITLE,
        subtitle=f"{speed} times as fast",
        border_style="dim",
        width=width,
    )


def _clock(minute: float) -> str:
    return f"12:{int(minute):02}"
