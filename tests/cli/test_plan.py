import pytest

from tests.cli.commands import Commands

cli = Commands({})
PLAN = ("plan", "--worker-rate", "20/minute")


def column(name, *words):
    return [row[name] for row in cli.json(*PLAN, *words)]


def test_the_backlog_through_a_rush():
    assert column("backlog", "--arrivals", "50,50,10,0") == [30, 60, 50, 30]
    assert column("backlog", "--arrivals", "0, 50", "--backlog", 10) == [0, 30]
    assert "5.5 min" in cli(*PLAN, "--arrivals", "50,50,10,0").stdout


def test_the_time_to_drain():
    words = ("--backlog", 600, "--workers", "1,2,3,6")
    assert column("seconds", *words) == [1800, 900, 600, 300]
    assert column("seconds", *words, "--rate", "40/minute") == [1800, 900, 900, 900]
    assert column("seconds", *words, "--arrivals", "40/minute") == [None, None, 1800, 450]
    shown = cli(*PLAN, *words).stdout
    assert all(f" {minutes} min" in shown for minutes in (30, 15, 10, 5))


def test_the_workers_for_a_deadline():
    words = ("--backlog", 600, "--within", "10m")
    assert column("workers", *words) == [3]
    assert column("workers", *words, "--arrivals", "50/minute") == [6]
    assert column("workers", "--arrivals", "0,0,0,120", "--within", "5m") == [3]
    assert column("in_time", *words, "--rate", "40/minute") == [False]
    assert column("in_time", "--backlog", 100, "--within", "10m", "--rate", "100/hour") == [True]
    assert "No number of workers" in cli(*PLAN, *words, "--rate", "40/minute").stdout


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "nothing to plan"),
        (["--arrivals", "1,000"], "whole numbers"),
        (["--arrivals", "5,-1"], "whole numbers"),
        (["--backlog", 1, "--workers", "0"], "from 1 up"),
        (["--backlog", 1, "--workers", "2", "--within", "1m"], "Leave out --workers"),
        (["--arrivals", "1,1,1", "--within", "2m"], "longer --within"),
    ],
)
def test_bad_input_gets_one_line(words, said):
    assert said in cli.refusal(*PLAN, *words)
