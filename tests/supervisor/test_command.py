"""What the command says, what it refuses, and `--reload`."""

import json
import os
import re
import signal
import sys
from itertools import count

import psutil
import pytest

from tests.support.servers import RedisServer
from tests.support.waiting import wait_until
from workline.cli.worker import _parse_address, _parse_size
from workline.errors import UsageError
from workline.loading import load_app


def test_the_banner_and_text_logs(rig):
    rig.send("private field", do="fail")
    log = rig.drain("--concurrency", 3, max_attempts=1)
    assert f"workline.db (namespace {rig.backend.namespace})" in log
    assert "Concurrency: 3 plain per worker" in log
    assert "Queue default: Act -> plain" in log
    assert "Asked has no handler here" in log
    assert "failed on attempt 1, and is kept" in log
    assert "\\x1b[31m" in log and "\x1b" not in log
    assert "\n    FORGED line" in log
    assert "private field" not in log


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_json_logs(rig, method):
    [id] = rig.send("bad", do="fail")
    log = rig.drain("--log-format", "JSON", "--start-method", method, max_attempts=1)
    records = [json.loads(line) for line in log.splitlines()]
    assert all({"time", "level", "logger", "pid", "message"} <= each.keys() for each in records)
    [error] = [each for each in records if each["level"] == "ERROR"]
    assert (error["message_type"], error["message_id"], error["queue"]) == ("Act", id, "default")
    assert "ValueError" in error["traceback"]


def test_no_password_shows_in_logs_or_process_titles(rig, cleanup):
    server = cleanup.enter_context(RedisServer("requirepass hunter2"))
    url = server.url.replace("//", "//:hunter2@")
    refused = rig.worker(env={"WORKLINE_URL": url.replace("hunter2", "hunter2-no")})
    worker = rig.worker(env={"WORKLINE_URL": url})
    assert refused.wait() == 1
    rig.wait_for("up")
    server.kill()
    worker.wait_for("unavailable")
    titles = [" ".join(each.cmdline()) for each in (psutil.Process(worker.pid), *worker.children())]
    assert "hunter2" not in "".join([*titles, worker.output, refused.output])


@pytest.mark.parametrize(
    ("source", "target", "complaint"),
    [
        ("", ":app", "is not MODULE:APP"),
        ("import missing_library", "mine:app", "mine.py:1: ModuleNotFoundError"),
        ("def (", "mine:app", "mine.py:1: SyntaxError"),
        ("import sys\nsys.exit(0)", "mine:app", "mine.py:2: SystemExit"),
        ("import workline\nshop = workline.App()", "mine.py", "Did you mean mine:shop?"),
        ("import workline\napp = workline.App()", "mine", "The app has no handlers"),
    ],
)
def test_an_app_that_cannot_be_loaded(tmp_path, monkeypatch, cleanup, source, target, complaint):
    (tmp_path / "mine.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    cleanup.callback(sys.modules.pop, "mine", None)
    with pytest.raises(UsageError, match=re.escape(complaint)):
        load_app(target).consumer().plan()


def test_bad_input_gets_one_line(rig):
    worker = rig.worker(target="nowhere:app")
    assert worker.wait() == 2
    [line] = worker.output.splitlines()
    assert line.startswith("workline: There is no module 'nowhere'")


def test_sizes_and_addresses():
    sizes = {"500M": 500 * 2**20, "1.5 GiB": 3 * 2**29, "200": 200 * 2**20, "9000000": 9_000_000}
    assert {text: _parse_size(text) for text in sizes} == sizes
    assert _parse_address("8000") == _parse_address(":8000") == ("127.0.0.1", 8000)
    assert _parse_address("[::1]:80") == ("::1", 80)
    for parse, text in [(_parse_size, "0"), (_parse_size, "lots"), (_parse_address, "host:99999")]:
        with pytest.raises(UsageError, match="Write a"):
            parse(text)


def test_reload_follows_the_code_through_a_syntax_error(rig):
    def write(source, awaited):
        (path := rig.folder / "mine.py").write_text(source)
        polls = count(1)

        def arrived():
            if next(polls) % 20 == 0:
                os.utime(path)  # In case the watcher had not started yet.
            return awaited in worker.output

        wait_until(arrived, lambda: worker)

    good = "from tests.supervisor.shop import app\n"
    (rig.folder / "mine.py").write_text(good)
    worker = rig.worker("--reload", target="mine:app")
    rig.wait_for("up")
    write("def (", "SyntaxError")
    write(f"{good}print('second version')", "second version")
    rig.send("still working")
    rig.wait_for("end")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
