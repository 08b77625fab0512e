"""The shop's lunch hour: it takes orders, starts workers, and counts the receipts."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from workline.app import App
from workline.demo.orders import OUTBOX, SPEED, SendReceipt
from workline.errors import WorklineError
from workline.forecast import presence
from workline.forecast.model import Forecast, forecast
from workline.forecast.samples import Sample, take

#: The orders in each minute.
ORDERS = (10, 10, *[50] * 11, 10, 10, 10)
_HELP_MINUTE, _HELPERS = 6, 3
_STORY = {
    0: "The shop opens. One worker sends 20 receipts a minute.",
    2: "Lunch: 50 orders a minute. No customer waits, because the queue does.",
    _HELP_MINUTE: f"The backlog keeps growing, so the shop starts {_HELPERS} more workers.",
    13: "The rush is over.",
}
#: In real seconds: between two scenes, and from the start until the shop gives up.
_STEP, _PATIENCE = 0.05, 27.0
#: The forecast sees this many of the shop's seconds, so that it follows the story's quick turns.
_MEMORY = 120


class Scene(Struct, frozen=True):
    """The shop at one moment of its own time."""

    minute: float
    orders: int
    receipts: int
    queue: Forecast
    #: What has happened so far, by minute.
    story: dict[int, str]


class Shop:
    """Get one from `open_shop`."""

    def __init__(self, folder: Path, speed: float, closing: ExitStack) -> None:
        self._folder = folder
        self._speed = speed
        self._closing = closing
        self._deadline = time.monotonic() + _PATIENCE
        self._workers: list[subprocess.Popen[bytes]] = []
        self._samples: list[Sample] = []
        # All three are given, so that the user's own variables can't point it at a real queue.
        url, secret = f"sqlite:///{quote(str(folder))}/shop.db", secrets.token_hex()
        self._app = App(url, namespace="shop", secret=secret)
        self._environment = os.environ | {
            "WORKLINE_URL": url,
            "WORKLINE_NAMESPACE": "shop",
            "WORKLINE_SECRET": secret,
            SPEED: str(speed),
        }
        closing.callback(self._app.close)
        (folder / OUTBOX).touch()

    def play(self) -> Iterator[Scene]:
        """Take the orders as they come, and yield scenes until the queue is empty."""
        self._start_workers(1)
        while not presence.workers(self._app.driver):
            self._wait()
        opened, orders = time.monotonic(), 0
        while True:
            minute = (time.monotonic() - opened) * self._speed / 60
            due = int(sum(n * min(1, max(0, minute - at)) for at, n in enumerate(ORDERS)))
            self._app.send_many(SendReceipt(n, f"{n}@example.com") for n in range(orders, due))
            orders = due
            if minute >= _HELP_MINUTE and len(self._workers) == 1:
                self._start_workers(_HELPERS)
            scene = self._scene(minute, orders)
            yield scene
            if orders == sum(ORDERS) and not scene.queue.backlog:
                return
            self._wait()

    def receipts(self) -> list[int]:
        """The order of each receipt that the workers have sent."""
        return [int(line) for line in (self._folder / OUTBOX).read_text("ascii").split()]

    def _scene(self, minute: float, orders: int) -> Scene:
        driver, speed = self._app.driver, self._speed
        stats = driver.stats(["email"])["email"]
        stats = replace(stats, busy=stats.busy * speed, oldest_age=stats.oldest_age * speed)
        now = take({"email": stats}, presence.workers(driver), minute * 60)["email"]
        self._samples = [*(each for each in self._samples if each.at > now.at - _MEMORY), now]
        story = {at: line for at, line in _STORY.items() if at <= minute}
        return Scene(minute, orders, stats.done, forecast("email", stats, self._samples), story)

    def _start_workers(self, count: int) -> None:
        command = ["-m", "workline", "worker", "workline.demo.mailer:app", f"--workers={count}"]
        with (self._folder / "workers.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, *command],
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._closing.callback(_stop, process)
        self._workers.append(process)

    def _wait(self) -> None:
        time.sleep(_STEP)
        if any(process.poll() is not None for process in self._workers):
            said = (self._folder / "workers.log").read_text(errors="replace").strip()
            raise WorklineError(f"A worker of the demo has ended. It last said: {said[-300:]}")
        if time.monotonic() > self._deadline:
            raise WorklineError(
                f"The demo was not through after {_PATIENCE:g} s. Try it on a less busy machine."
            )


@contextmanager
def open_shop(speed: float) -> Iterator[Shop]:
    """A shop whose time runs `speed` times as fast. It leaves no process and no file behind."""
    with TemporaryDirectory(prefix="workline-demo-") as folder, ExitStack() as closing:
        yield Shop(Path(folder), speed, closing)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(2)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()
        process.wait()
