"""The examples, run as their docstrings say under a real `workline worker`."""

import re
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from PIL import Image

from tests.support.apps import counts
from workline import App

EXAMPLES = Path(__file__).parents[1] / "examples"
WORKER = (sys.executable, "-m", "workline", "worker")


@pytest.fixture
def store(tmp_path):
    """An app on the file that the examples, copied beside it, use by default."""
    for example in EXAMPLES.glob("*.py"):
        shutil.copy(example, tmp_path)
    with closing(App(f"sqlite:///{tmp_path}/workline.db")) as app:
        yield app


@pytest.fixture
def run(spawn):
    def run(*command):
        process = spawn(*command)
        assert process.wait(60) == 0, process
        return process.output

    return run


def test_the_shop_sends_twenty_receipts_and_keeps_the_rest_waiting(store, run, spawn):
    assert run(sys.executable, "shop.py", "50") == "Took 50 orders.\n"
    worker = spawn(*WORKER, "shop:app")
    worker.wait_for("order 20 to customer20@example.com")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert re.findall(r"receipt for order (\d+)", worker.output) == list(map(str, range(1, 21)))
    assert counts(store, "email") == {"ready": 30}


def test_a_photo_gets_its_thumbnails_and_a_broken_one_is_not_published(store, run, tmp_path):
    Image.new("RGB", (2048, 1024), "teal").save(tmp_path / "photo.jpg")
    (tmp_path / "broken.jpg").write_text("not a picture")
    run(sys.executable, "thumbnails.py", "broken.jpg", "photo.jpg")
    output = run(*WORKER, "thumbnails:app", "--concurrency", "3", "--until-empty")
    for size in (64, 256, 1024):
        with Image.open(tmp_path / f"photo.jpg.{size}.png") as thumbnail:
            assert thumbnail.size == (size, size // 2)
    assert re.findall(r"Published (\S+)", output) == ["photo.jpg"]
    assert counts(store) == {"failed": 3, "blocked": 1}


@pytest.mark.parametrize("started_by", ["hand", "schedule"])
def test_the_nightly_report_merges_every_accounts_figures(store, run, tmp_path, started_by):
    run(sys.executable, "reports.py")
    night = datetime.now(UTC)
    if started_by == "schedule":  # As if the workers had been down since 1970.
        assert store.queue("default").purge() == 1
        store.driver.note("seen", "nightly-reports", b"1000", 1000)
        night -= timedelta(hours=2, minutes=30)
    day = str(night.date() - timedelta(days=1))
    with closing(sqlite3.connect(tmp_path / "sales.db")) as sales, sales:
        sales.execute("UPDATE sales SET day = ?", [day])
        sales.execute("INSERT INTO sales VALUES ('dormant', '2000-01-01', 100)")
    run(*WORKER, "reports:app", "--workers", "2", "--until-empty")
    assert [line.split() for line in (tmp_path / f"report-{day}.txt").read_text().splitlines()] == [
        ["bakery", "2", "sales", "16.50"],
        ["florist", "1", "sales", "35.00"],
        ["Total", "3", "sales", "51.50"],
    ]
