"""`--workers MIN:MAX`: its policy on forecasts of made-up samples, and then real processes."""

import re
import signal
from http.client import HTTPConnection

import pytest

from tests.support.waiting import wait_until
from workline.cli.worker import _parse_workers
from workline.drivers.records import Limits, Stats
from workline.errors import UsageError
from workline.forecast.model import forecast
from workline.forecast.presence import Running
from workline.forecast.samples import Sample
from workline.supervisor.scaling import Damper, Demand, Fleet, target

NOW = 1000.0


def demand(workers, *, into=0, out=0, runs=None, each=1.0, running_for=0, name="q", **stats):
    """A queue after 20 s at these rates a second, with handlers that take `each` seconds."""
    fixed, runs = stats.pop("fixed", 0), out if runs is None else runs
    now = Stats(**{"oldest_age": 10.0 * bool(stats.get("ready")), **stats})
    backlog, crew = now.ready + now.blocked + now.claimed, (now.paused, workers, workers)
    counters = 20 * into, 20 * out, 20 * runs, 20 * runs * each
    samples = [
        Sample(NOW - 20, now.ready, backlog - 20 * (into - out), 0, 0, 0, 0, 0, 0.0, *crew),
        Sample(NOW, now.ready, backlog, 0, 0, *counters, *crew),
    ]
    return Demand(
        forecast=forecast(name, now, samples),
        moved=bool(runs),
        running=[Running("Job", "id", name, NOW - running_for)] * now.claimed,
        fixed=fixed,
    )


def wanted(current, *demands, least=0, most=16):
    fleet = Fleet([each.forecast.queue for each in demands], least, most, current)
    return target(demands, {"ours": fleet}, "ours", NOW)


def test_it_follows_the_forecast_within_its_bounds():
    assert wanted(4, demand(4, into=5, out=4, ready=6, claimed=4)) == 7
    flood = demand(4, out=4, ready=10_000, claimed=4)
    assert (wanted(4, flood), wanted(4, flood, most=5)) == (8, 5)
    assert wanted(8, demand(8, into=2, out=2, claimed=2)) == 3
    assert (wanted(3, demand(3)), wanted(3, demand(3), least=2)) == (0, 2)


def test_from_none_it_starts_one_for_what_can_run():
    assert wanted(0, demand(0, ready=500, oldest_age=0.01)) == 1
    assert wanted(0, demand(0, delayed=500, failed=5, blocked=5)) == 0
    assert wanted(0, demand(0, ready=500, paused=True)) == 0


def test_a_trickle_that_is_never_seen_waiting_keeps_its_worker():
    assert wanted(1, demand(1, into=1, out=1, each=0.001)) == 1


def test_slow_handlers_get_workers_before_any_has_finished():
    assert wanted(2, demand(2, ready=50, claimed=2, running_for=20)) == 4
    assert wanted(2, demand(2, ready=1, claimed=2, running_for=20)) == 3
    assert wanted(2, demand(2, claimed=2, running_for=600)) == 2


@pytest.mark.parametrize(
    "held",
    [
        demand(2, ready=900, claimed=2, paused=True),
        demand(2, into=5, out=1, each=0.1, ready=900, declared=Limits(60, 60)),
        demand(2, ready=900, claimed=2, running_for=20, declared=Limits(2, 60)),
        demand(2, into=5, out=2, ready=900, claimed=2, declared=Limits(max_running=2)),
        demand(2, into=5, out=2, blocked=900, claimed=2),
        demand(2, into=5, out=2, blocked=900, ready=1, claimed=1),
        demand(2, runs=2, ready=900, claimed=2),
    ],
    ids=["paused", "rate", "rate-slow", "max-running", "keys", "keys-between", "all-failing"],
)
def test_no_worker_is_added_that_would_not_help(held):
    assert wanted(2, held) <= 2


def test_queues_share_their_workers():
    assert wanted(3, *(demand(3, into=1, out=1, each=0.01, name=name) for name in "abcdef")) == 1
    assert wanted(3, *(demand(3, into=1, out=1, each=0.7, name=name) for name in "abc")) == 3


def test_supervisors_share_the_need():
    def shares(queue, **fleets):
        return [target([queue], fleets, name, NOW) for name in fleets]

    none, two = Fleet(["q"], 0, 16, 0), Fleet(["q"], 0, 16, 2)
    assert shares(demand(0, ready=9), a=none, b=none, c=none) == [1, 0, 0]
    behind = {"into": 5, "out": 4, "ready": 6, "claimed": 4}
    assert shares(demand(4, **behind), a=two, b=two) == [4, 3]
    assert shares(demand(4, **behind), a=Fleet(["q"], 0, 2, 2), b=two) == [2, 5]
    assert shares(demand(4, **behind, fixed=2), a=two) == [5]
    assert shares(demand(4, into=3, out=3, claimed=3), a=Fleet(["q"], 0, 16, 4), b=none) == [4, 0]


def test_it_grows_at_once_and_shrinks_after_a_calm():
    damper = Damper(0, calm=30)
    counts = [damper.follow(8 if second == 1 else second % 3, second) for second in range(90)]
    assert counts == [0] + [8] * 31 + [2] * 58


def test_a_load_that_comes_and_goes_stops_it_shrinking():
    damper = Damper(0, calm=30)
    counts = [damper.follow(4 if second % 45 == 0 else 1, second) for second in range(900)]
    assert 1 in counts[:45] and set(counts[45:]) == {4}


@pytest.mark.parametrize("text", ["0", "0:0", "3:2", ":4", "1:", "-1:2", "1:1001", "1-4", "²"])
def test_a_wrong_range_is_refused(text):
    with pytest.raises(UsageError, match="MIN:MAX"):
        _parse_workers(text)


def test_real_workers_come_and_go(rig):
    supervisor = rig.worker("--workers=0:2", "--retire-after=0", "--grace=0", "--http=0")

    def get(path):
        connection = HTTPConnection(rig.http(supervisor), timeout=30)
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.read().decode()

    wait_until(lambda: get("/ready") == "ok\n")
    assert not supervisor.children()
    rig.send("a", "b", do="wait")
    rig.send(*range(8))
    rig.wait_for("start", count=2)
    assert len(supervisor.children()) == 2

    rig.queue.pause()
    supervisor.wait_for("to 0: the rest")
    wait_until(lambda: re.search(r"workline_paused\{.*\} 1", get("/metrics")))
    rig.open("a")
    rig.wait_for("down")
    rig.open("b")  # Its worker has had no grace, and has waited for it all the same.
    wait_until(lambda: supervisor.output.count("has retired") == 2)
    assert not supervisor.children()
    assert rig.labels("start") == rig.labels("end") == ["a", "b"]
    rig.wait_for_counts(ready=8)

    supervisor.signal(signal.SIGTERM)
    assert supervisor.wait() == 0 and "killed" not in supervisor.output


def test_with_no_worker_schedules_still_tick(rig):
    (rig.folder / "timed.py").write_text(
        "from tests.supervisor.shop import Act, app\napp.schedule(Act('tick'), every=0.2)\n"
    )
    rig.worker("--workers=0:1", target="timed")
    rig.wait_for("end", "tick")
