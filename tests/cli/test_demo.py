import signal
import sys

from tests.cli.commands import Terminal
from tests.support.processes import is_alive
from tests.support.waiting import wait_until


def test_every_order_gets_its_receipt_whatever_the_users_settings(spawn, tmp_path):
    env = {"TMPDIR": str(tmp_path), "WORKLINE_URL": "sqlite:///real.db", "WORKLINE_SECRET": "x"}
    demo = spawn(sys.executable, "-m", "workline", "demo", "--speed", 300, env=env)
    assert demo.wait(60) == 0, demo
    assert "600 orders, 600 receipts, 0 sent twice" in demo.output
    assert "\x1b" not in demo.output
    assert list(tmp_path.iterdir()) == []


def test_an_interrupt_leaves_no_worker_and_no_file(tmp_path):
    with Terminal("demo", env={"TMPDIR": str(tmp_path)}) as terminal:
        wait_until(lambda: "The shop opens" in terminal.text, lambda: terminal.text)
        workers = terminal.process.children()
        terminal.process.signal(signal.SIGINT)
        assert terminal.process.wait() == 130
        assert workers
        wait_until(lambda: not any(map(is_alive, workers)))
    assert "Traceback" not in terminal.text
    assert list(tmp_path.iterdir()) == []
