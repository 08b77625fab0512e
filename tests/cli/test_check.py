import pytest

from tests.cli.commands import Commands, Receipt, fail
from tests.support.servers import RedisServer
from workline import App


@pytest.mark.parametrize(
    ("words", "code", "start"),
    [
        ([], 0, "OK: The backend answers, with 1 queue. | email_backlog=3 "),
        (["--max-backlog", 3, "--max-age", "1h", "--max-failed", 1], 0, "OK"),
        (["--warn-backlog", 2, "--max-backlog", 9], 1, "WARNING: email has a backlog of 3, over 2"),
        (["--warn-backlog", 2, "--max-failed", 0], 2, "CRITICAL: email has 1 failed"),
        (["--max-age", "0s"], 2, "CRITICAL: email has a message that has waited"),
        (["--min-workers", 1], 2, "CRITICAL: email has 0 of at least 1 workers"),
        (["--max-age", "soon"], 3, "UNKNOWN: 'soon' is not a duration"),
        (["emial"], 3, "UNKNOWN: There is no queue"),
        (["--max-backlog", "many"], 3, ""),
    ],
)
def test_thresholds_give_the_exit_codes_of_nagios(local, words, code, start):
    app = App()
    app.send_many(Receipt(n) for n in range(4))
    fail(app, ["broken"])
    assert local("check", *words, code=code).stdout.startswith(start)


def test_too_few_workers_is_critical_with_no_queue_at_all(local):
    App().queue("email").stats()
    assert "no worker" in local("check", "--min-workers", 1, code=2).stdout


def test_redis_is_checked_for_durability_and_for_being_there():
    with RedisServer() as server:
        cli = Commands({"WORKLINE_URL": server.url})
        assert "appendonly" in cli.json("check", code=1)["findings"][0]["text"]
    assert cli("check", code=2).stdout.startswith("CRITICAL")


def test_a_redis_shard_that_is_down_is_named():
    with RedisServer() as first:
        with RedisServer() as second:
            cli = Commands({"WORKLINE_URL": f"{first.url} {second.url}"})
            cli("send", "email", "1")
        down = f"{second.port}"
        assert any(down in line and "is down" in line for line in cli("status").stdout.split("\n"))
        assert down in cli.json("check", code=2)["findings"][0]["text"]
