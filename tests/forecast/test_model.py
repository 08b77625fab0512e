import pytest
from msgspec.structs import replace

from workline.drivers.records import Limits, Stats
from workline.forecast.model import forecast
from workline.forecast.presence import WorkerNote
from workline.forecast.samples import take


def history(phases, ready=0, handler=3.0, **settings):
    """Sample a fluid queue every 6 s. A phase is (minutes, in a minute, out a minute, workers)."""
    stats, samples = Stats(ready=ready, sent=ready, **settings), []
    for minutes, rate_in, rate_out, workers in phases:
        notes = [WorkerNote("host", 1, {"q": 1}, 1, 0.0, [])] * workers
        for _ in range(int(minutes * 10)):
            out = min(rate_out // 10, stats.ready + rate_in // 10)
            ready, done = stats.ready + rate_in // 10 - out, stats.done + out
            stats = replace(stats, ready=ready, sent=ready + done, done=done, runs=done)
            stats = replace(stats, busy=done * handler, oldest_age=60.0 if ready else 0.0)
            samples.append(take({"q": stats}, notes, 6.0 * len(samples))["q"])
    return stats, samples


def judged(*phases, **options):
    return forecast("q", *history(phases, **options))


def test_a_steady_drain():
    about = judged((3, 10, 60, 3), ready=750)
    assert (about.verdict, about.drain_seconds) == ("empty in about 12 min", pytest.approx(720))
    assert (about.rate_in, about.rate_out) == pytest.approx((1 / 6, 1))
    assert (about.handler_time, about.workers_needed) == (pytest.approx(3), 1)
    assert about.workers_to_drain(300) == 7


def test_a_rush_is_measured_from_its_start():
    about = judged((10, 10, 20, 1), (1, 50, 20, 1))
    assert about.verdict == "growing by 30 a minute: 3 workers would hold it"
    assert about.drain_seconds is None


def test_new_workers_are_not_judged_by_the_time_before_them():
    assert judged((10, 50, 20, 1), (0.5, 50, 80, 4)).drain_seconds == pytest.approx(570)


def test_counters_that_begin_again_are_not_compared():
    _, before = history([(1, 600, 600, 1)])
    stats, after = history([(1, 0, 20, 1)], ready=620)
    about = forecast("q", stats, before + [replace(each, at=each.at + 60) for each in after])
    assert about.drain_seconds == pytest.approx(1800)


@pytest.mark.parametrize(
    ("phase", "options", "verdict"),
    [
        ((1, 0, 0, 1), {}, "empty"),
        ((1, 0, 0, 1), {"delayed": 1}, "nothing is due yet"),
        ((1, 10, 20, 1), {}, "keeping up"),
        ((1, 10, 0, 0), {}, "no worker is listening"),
        ((0.1, 0, 20, 1), {"ready": 99}, "measuring: ask again in a few seconds"),
        ((1, 20, 20, 1), {"ready": 99}, "not catching up: another worker would drain it"),
        ((1, 0, 0, 1), {"ready": 99}, "nothing has finished for 54 s"),
        ((1, 0, 0, 1), {"ready": 99, "paused": True}, "paused"),
        ((1, 0, 0, 1), {"blocked": 9, "failed": 1}, "blocked behind failed messages"),
        ((1, 0, 0, 4), {"blocked": 9, "claimed": 1}, "waiting on keys or groups"),
    ],
)
def test_verdicts(phase, options, verdict):
    assert judged(phase, **options).verdict.startswith(verdict)


def test_a_rate_limit_holds_between_its_bursts():
    phases = [(0.1, 0, 200, 3), (0.9, 0, 0, 3)] * 3
    about = judged(*phases, ready=660, handler=0.01, declared=Limits(20, 60))
    assert about.verdict.startswith("held by its limit of 20/minute: more workers won't help")
    assert about.drain_seconds == pytest.approx(1800)
    assert (about.runnable, about.useful_workers, about.workers_to_drain(1)) == (20, 1, 1)


def test_a_limit_that_the_workers_dont_reach_caps_the_advice():
    about = judged((5, 100, 20, 1), declared=Limits(60, 60))
    assert about.verdict == "growing by 80 a minute: 3 workers would reach its limit"


def test_what_could_run_now():
    capped = judged((1, 0, 20, 3), ready=99, claimed=1, override=Limits(max_running=3))
    assert (capped.runnable, capped.useful_workers) == (2, 3)
    assert capped.verdict.startswith("held by its limit of 3 at once")
    paused = judged((1, 0, 0, 1), ready=99, paused=True)
    assert (paused.runnable, paused.workers_to_drain(60)) == (0, 0)


def test_messages_that_only_back_off_are_not_draining():
    stats, samples = history([(1, 0, 20, 1)], ready=99)
    failing = [replace(each, done=0, delayed=each.done) for each in samples]
    about = forecast("q", replace(stats, done=0, delayed=stats.done), failing)
    assert (about.verdict, about.drain_seconds) == ("every attempt has failed for 54 s", None)
