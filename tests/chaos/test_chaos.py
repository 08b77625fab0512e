"""A short run on each backend, and runs on a sabotaged workline that the checker must fail."""

from contextlib import closing

import greenstalk
import pytest

from tests.chaos.messages import TYPES
from tests.chaos.plan import Plan
from tests.chaos.run import BACKENDS, Ending, run
from tests.support.servers import BeanstalkdServer
from workline import App


def short_plan(folder, **fields):
    """Its slack is for a machine that runs other tests at the same time."""
    folder.mkdir(exist_ok=True)
    size = {"seed": 1, "messages": 8000, "faults": 24, "seconds": 4, "slack": 0.3}
    return Plan(folder=str(folder), **size | fields)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("kind", BACKENDS.values(), ids=BACKENDS)
def test_the_promises_hold_under_faults(kind, tmp_path):
    outcome = run(kind, short_plan(tmp_path))
    assert not outcome.breaches, str(outcome)
    story = outcome.story
    assert story.faults.total() == 24
    assert sum(map(len, story.sends.values())) >= 8000
    assert {cls.__name__ for cls in TYPES if story.runs[cls]} == set(story.plan.types)


@pytest.mark.parametrize(("body", "torn", "wrong"), [(b"\0" * 9, 1, 0), (b"junk", 0, 1)])
def test_only_a_job_that_the_server_has_torn_is_excused(tmp_path, body, torn, wrong):
    with BeanstalkdServer() as server, closing(App(server.url, namespace="shop")) as app:
        with greenstalk.Client(("127.0.0.1", server.port), use="shop/default") as client:
            client.put(body)
        assert app.queue("default").take() == []
        ending = Ending(app, None, short_plan(tmp_path, types=["Plain"]))
        ending._revive(app.queue("default"))
        assert (ending.torn, len(ending.wrongly_failed)) == (torn, wrong)
        assert app.queue("default").stats().failed == wrong


def first_breach(rule, tmp_path, **fields):
    """A fault can miss every running handler, so a sabotage gets several runs to show."""
    for seed in range(5):
        plan = short_plan(tmp_path / str(seed), seed=seed, seconds=1, **fields)
        outcome = run(BACKENDS["sqlite"], plan)  # The checker is the same for every backend.
        if rule in outcome.breaches:
            return outcome.breaches
    raise AssertionError(f"The rule {rule} noticed nothing in {outcome}")


def test_the_checker_fails_without_recovery(tmp_path):
    breaches = first_breach(
        "lost",
        tmp_path,
        sabotage="no_recovery",
        types=["Plain", "Parent", "Child"],
        troubles=["kill_worker"],
        messages=1500,
        faults=8,
        patience=2,
    )
    assert breaches["left_behind"]


def test_the_checker_fails_without_fencing(tmp_path):
    breaches = first_breach(
        "unfenced",
        tmp_path,
        sabotage="no_fencing",
        types=["Plain", "Parent", "Child"],
        troubles=["freeze_worker"],
        messages=1500,
        faults=6,
        lease=0.6,
    )
    assert any("follow-ups" in line for line in breaches["unfenced"])


def test_the_checker_fails_without_renewal(tmp_path):
    breaches = first_breach(
        "repeated",
        tmp_path,
        sabotage="no_renewal",
        types=["Plain", "Slow", "Later"],
        messages=100,
        faults=0,
        patience=0.5,
    )
    assert any(line.startswith("Slow") for line in breaches["repeated"])
