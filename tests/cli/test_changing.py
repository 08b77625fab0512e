import pytest

from tests.cli.commands import Receipt, Refund, Step, Terminal, fail
from tests.support.waiting import wait_until
from workline import App


def orders(cli, *words):
    return [value["order_id"] for value in cli.values(*words)]


def test_retry_takes_failed_messages_that_match(cli, app):
    app.send_many(Receipt(n) for n in range(3))
    fail(app, ["timeout", "no address", "timeout"])
    assert cli.json("retry", "--error", "timeout", "--dry-run")["count"] == 2
    assert orders(cli, "--state", "ready") == []
    assert cli("retry", "--error", "timeout").stdout == "Retried 2 failed messages from email.\n"
    assert orders(cli, "--state", "ready") == [0, 2]
    assert orders(cli, "--state", "failed") == [1]


def test_retry_skips_a_delay_only_when_asked(cli, app):
    app.send(Receipt(1), delay=600)
    assert cli.json("retry")["count"] == 0
    assert cli.json("retry", "--state", "delayed")["count"] == 1
    assert orders(cli, "--state", "ready") == [1]


def test_delete_takes_parts_of_runs_by_type_or_id(cli, app):
    ids = app.send_many([Receipt(0), Refund(1), Refund(2), Receipt(3), Refund(4), Receipt(5)])
    assert cli.json("delete", "--type", "Refund", "--state", "ready", "--yes")["count"] == 3
    assert cli.json("delete", "--id", ids[3], "--yes")["count"] == 1
    assert orders(cli) == [0, 5]


def test_purge_takes_one_state_of_one_queue(cli, app):
    app.queue("other").put(1)
    app.send_many(Receipt(n) for n in range(250))
    fail(app, ["broken"])
    assert cli.json("purge", "email", "--yes")["count"] == 249
    assert orders(cli, "email") == [0]
    assert cli.json("purge", "email", "--state", "all", "--yes")["count"] == 1
    assert cli.values() == [1]


def test_move_keeps_states(cli, app):
    app.send_many([Receipt(0), Receipt(1), Refund(2), Receipt(3)])
    app.send(Receipt(4), delay=600)
    fail(app, ["broken"])
    assert cli.json("move", "email", "--to", "slow", "--type", "Receipt")["count"] == 4
    moved = [(each["value"]["order_id"], each["state"]) for each in cli.json("list", "slow")]
    assert moved == [(1, "ready"), (3, "ready"), (4, "delayed"), (0, "failed")]
    assert orders(cli, "email") == [2]


def test_nothing_is_destroyed_unasked(local):
    App().send_many(Receipt(n) for n in range(3))
    for words in (["purge", "email"], ["delete", "--state", "ready"]):
        assert "Give --yes" in local.refusal(*words, stdin="y\n")
        assert "Would delete 3 ready messages" in local(*words, "--dry-run", "--yes").stdout
    assert local("delete", "--yes").stdout.startswith("Deleted 0 failed")
    assert orders(local) == [0, 1, 2]


@pytest.mark.parametrize(("answer", "code", "left"), [("\n", 1, [0, 1, 2]), ("y\n", 0, [2])])
def test_a_terminal_is_asked_about_the_messages_that_are_there(local, answer, code, left):
    app = App()
    app.send_many([Receipt(0), Receipt(1)])
    app.close()
    with Terminal("purge", "email", "--url", app.driver.location) as terminal:
        wait_until(lambda: "Delete 2 ready messages from email" in terminal.text)
        app.send(Receipt(2))
        terminal.type(answer)
        assert terminal.process.wait() == code
    assert orders(local) == left


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["retry", "--state", "ready"], "Can't retry ready"),
        (["delete", "--state", "claimed", "--yes"], "Can't delete claimed"),
        (["delete", "--state", "dead"], "not a state"),
        (["delete", "--error", "", "--yes"], "--error is empty"),
        (["delete", "--id", "nothing", "--yes"], "No message has the id"),
        (["retry", "--older-than", "soon"], "not a duration"),
        (["move", "email", "--to", "email"], "in email already"),
        (["move", "email", "--to", "a b"], "not a valid queue name"),
        (["pause", "email", "--for", "0"], "more than 0"),
        (["limit", "email", "--rate", "fast"], "not a rate"),
        (["limit", "email", "--max-running", "0"], "from 1"),
        (["send", "email", "{order_id: 1}"], "not one JSON value"),
        (["send", "email", "[1]", "--type", "Receipt"], "Expected `object`"),
        (["send", "email", "{}", "--type", "Step", "--ordered-by", "account"], "not a field"),
        (["send", "email", "1", "--header", "a=b"], "Give --type"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(local, words, said):
    App().send(Receipt(1))
    assert said in local.refusal(*words)
    assert orders(local) == [1]


def test_pause_and_resume(cli, app):
    app.send(Receipt(1))
    cli("pause", "email")
    assert app.queue("email").claim() == []
    (email,) = cli.json("status")
    assert (email["paused"], email["runnable"], email["verdict"]) == (True, 0, "paused")
    cli("pause", "email", "--for", "10m")
    assert cli.json("status")[0]["verdict"] == "paused for another 10 min"
    cli("resume", "email")
    assert len(app.queue("email").claim(wait=5)) == 1
    assert "new queue" in cli("pause", "emial").stderr


@pytest.mark.needs("rate", "max_running")
def test_a_limit_overrides_the_code_until_it_is_cleared(cli, app):
    queue = app.queue("email", rate="1/hour")
    queue.put_many(range(9))
    assert len(queue.claim(9)) == 1
    cli("limit", "email", "--rate", "none")
    assert "a limit of 3 at once, until" in cli("limit", "email", "--max-running", 3).stdout
    assert cli.json("status")[0]["runnable"] == 2
    assert len(queue.claim(9)) == 2
    assert cli.json("limit", "email", "--clear")["limits"] == {"rate": 1, "period": 3600}


@pytest.mark.needs("ordered_by")
def test_send_signs_and_joins_the_key_that_the_class_would(cli, backend):
    app, handled = backend.app(secret="hush"), []

    @app.handler
    def handle(msg: Step, ctx):
        handled.append((msg, ctx.id, ctx.headers))

    first = app.send(Step("kim", 1))
    words = ["send", "email", "-", "--type", "Step", "--ordered-by", "account", "--header", "a=b=c"]
    body = '\ufeff{\r\n  "account": "kim",\r\n  "number": 2\r\n}\r\n'
    second = cli.json(*words, stdin=body, env={"WORKLINE_SECRET": "hush"})["id"]
    assert app.queue("email").stats().blocked == 1
    app.consumer().run(until_empty=True)
    app.close()
    assert handled == [(Step("kim", 1), first, {}), (Step("kim", 2), second, {"a": "b=c"})]


def test_send_keeps_the_digits_of_a_number(local):
    local("send", "pay", '{"sum": 0.10000000000000000001, "to": [\n1]}', "--type", "Pay")
    (row,) = App().driver.scan("pay", "ready").rows
    assert row.entry.data.endswith(b'"Pay",{"sum":0.10000000000000000001,"to":[1]}]')
