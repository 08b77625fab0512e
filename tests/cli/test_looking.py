import signal
import sys

import pytest

from tests.cli.commands import Receipt, Refund, Step, Terminal, fail
from tests.support.waiting import wait_until
from workline import App, Message
from workline.drivers.records import Entry

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r[bold red]markup[/]\u202e"


def test_status_counts_each_state(cli, app):
    app.send_many(Receipt(n) for n in range(5))
    app.send(Receipt(5), delay=600)
    fail(app, ["broken"])
    app.queue("email").claim()
    (email,) = cli.json("status")
    counts = [email[state] for state in ("ready", "delayed", "blocked", "claimed", "failed")]
    assert (email["queue"], counts, email["paused"]) == ("email", [3, 1, 0, 1, 1], False)
    assert (email["rate_in"], email["drain_seconds"], email["runnable"]) == (None, None, 3)
    assert "no worker is listening" in cli("status").stdout


def test_reading_makes_no_database_and_says_where_it_looked(local, tmp_path):
    place = str(tmp_path.resolve() / "workline.db")
    for words, code in [
        (["status"], 0),
        (["list"], 0),
        (["status", "--json"], 0),
        (["list", "--json"], 0),
        (["show", "x"], 1),
        (["export"], 1),
        (["retry"], 1),
        (["limit", "email"], 1),
        (["check"], 2),
    ]:
        assert place in local(*words, code=code).output
    assert local.json("status") == local.json("list") == []
    assert list(tmp_path.iterdir()) == []


def test_a_mistyped_queue_is_refused(local):
    local("send", "email", "1")
    for command in ("status", "list", "retry", "delete", "purge", "resume", "limit", "export"):
        assert "Choose from email." in local.refusal(command, "emial")


def test_list_filters_by_state_type_error_and_age(cli, app):
    app.send_many([Receipt(0), Refund(1), Receipt(2), Refund(3), Refund(4), Receipt(5)])
    fail(app, ["SMTP Timeout", "No address"])

    def orders(*words):
        return [value["order_id"] for value in cli.values(*words)]

    assert orders() == [2, 3, 4, 5, 0, 1]
    assert orders("--state", "FAILED") == [0, 1]
    assert orders("email", "--type", "Refund") == [3, 4, 1]
    assert orders("--error", "timeout") == [0]
    assert orders("--older-than", "1h") == []
    assert orders("--newer-than", "1h", "--limit", 2) == [2, 3]
    assert cli.json("list", "--group-by", "error", "--state", "failed") == [
        {"error": "SMTP Timeout", "count": 1},
        {"error": "No address", "count": 1},
    ]
    assert "No address" in cli("list", "--state", "failed").stdout


@pytest.mark.needs("ordered_by")
def test_list_finds_the_key_that_is_stuck(cli, app):
    app.send_many(Step(account, n) for n, account in enumerate("abaaab"))
    assert cli.json("list", "--state", "blocked", "--group-by", "key") == [
        {"key": '"a"', "count": 3},
        {"key": '"b"', "count": 1},
    ]
    assert [value["number"] for value in cli.values("--key", "b")] == [1, 5]
    assert cli.values("--key", '"b"') == cli.values("--key", "b")


def test_list_says_when_it_stops_short_and_json_never_does(local):
    App().queue("q").put_many(range(450))
    result = local("list")
    assert len(result.stdout.splitlines()) == 51
    assert "--limit 0" in result.stderr
    assert len(local("list", "--limit", 0).stdout.splitlines()) == 451
    assert local.values() == list(range(450))


def test_show_gives_the_body_and_the_error(cli, app):
    failed, ready = app.send_many([Receipt(1041), Receipt(1042)], headers={"tenant": "acme"})
    fail(app, [ValueError("no address")])
    shown = cli("show", failed).stdout
    assert all(part in shown for part in ("Receipt", "failed", "1041", "acme", "no address"))
    assert cli.json("show", ready)["value"] == {"order_id": 1042}
    assert "No message has the id" in cli.refusal("show", "nothing", code=1)


def test_show_gives_a_kept_result(local):
    class Sum(Message, keep_result=60):
        terms: list[int]

    app = App()

    @app.handler
    def add(msg: Sum):
        return sum(msg.terms)

    message_id = app.send(Sum([20, 22]))
    app.consumer().once()
    assert local.json("show", message_id)["value"] == 42


def test_odd_arguments_get_no_traceback(cli, app):
    app.queue("email").put(1)
    assert "UTF-8" in cli.refusal("show", "\udcff")
    assert "UTF-8" in cli.refusal("list", "--key", "\udcff")
    assert cli.values("--limit", "9" * 30) == [1]


def test_message_text_stays_text(local):
    app = App()
    hostile_id = app.send(Step(HOSTILE, 1), headers={HOSTILE: HOSTILE})
    fail(app, [HOSTILE])
    app.driver.put([Entry("email", HOSTILE.encode()), Entry("email", b'[1,"\\u001b","\\u009b",1]')])
    looks = [["list"], ["show", hostile_id], *(["list", "--group-by", t] for t in ("key", "error"))]
    for words in looks:
        for output in (local(*words).stdout, local(*words, "--json").stdout):
            assert "[bold red]markup[/]" in output
            assert output.replace("\n", "").isprintable()
    assert local.json("show", hostile_id)["error"] == HOSTILE


def test_any_text_is_printed_in_an_ascii_locale(local, spawn):
    App().queue("q").put("zo\u00eb")
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    listing = spawn(sys.executable, "-m", "workline", "list", "--json", env=env)
    assert listing.wait() == 0
    assert '"zo\u00eb"' in listing.output


def test_watch_follows_the_queue_on_a_terminal_until_interrupted(tmp_path):
    url = f"sqlite:///{tmp_path}/late.db"
    with Terminal("status", "--watch", "--interval", "50ms", "--url", url) as terminal:
        wait_until(lambda: "There is no database" in terminal.text)
        App(url).queue("email").put_many(range(1234))
        wait_until(lambda: "1,234" in terminal.text and "no worker is listening" in terminal.text)
        terminal.process.signal(signal.SIGINT)
        assert terminal.process.wait() == 0
