"""A message that kills its process fails, and harms no other."""

import pytest

from tests.supervisor.acts import Act

DEATHS = {
    "segfault": "was killed by SIGSEGV",
    "exit_at_once": "exited with status 3",
    "exit_with_zero": "exited with status 0",
    "sigkill": "was killed by SIGKILL, perhaps for using too much memory",
}
LANES = {
    "alone": ((), {}),
    "threads": (("--concurrency", 4), {}),
    "tasks": ((), {"kind": "awaited"}),
    "batches": ((), {"kind": "batched", "batch": 10}),
}


def send_among_neighbours(rig, *deaths):
    acts = [Act(f"n{number}") for number in range(8 * (len(deaths) + 1))]
    neighbours = {act.label for act in acts}
    for at, death in enumerate(deaths, 1):
        acts.insert(at * 8, Act(death, death))
    rig.app.send_many(acts)
    return neighbours


@pytest.mark.parametrize("lanes", LANES)
def test_poison_fails_with_the_reason_and_its_neighbours_finish(rig, lanes):
    arguments, options = LANES[lanes]
    neighbours = send_among_neighbours(rig, *DEATHS)
    rig.drain(*arguments, **options, max_attempts=1)
    failed = {each.value["label"]: each for each in rig.queue.peek("failed")}
    assert {label: each.error for label, each in failed.items()} == {
        label: f"Its process {death}." for label, death in DEATHS.items()
    }
    assert "in segfault" in failed["segfault"].traceback
    assert set(rig.labels("end")) == neighbours
    assert {each["attempt"] for each in rig.events("start")} == {1}
    assert rig.counts() == {"failed": len(DEATHS)}


def test_a_lone_poison_runs_three_times_and_nothing_else_is_repeated(each_rig):
    neighbours = send_among_neighbours(each_rig, "segfault")
    each_rig.drain(kind="bare", lease=600)
    assert sorted(each_rig.labels("start")) == sorted([*neighbours, *["segfault"] * 3])
    assert each_rig.counts() == {"failed": 1}


@pytest.mark.parametrize("kind", ["plain", "awaited"])
def test_a_neighbour_that_was_running_is_cleared_alone(rig, kind):
    rig.send("bystander", do="wait")
    worker = rig.worker("--until-empty", "--concurrency", 2, kind=kind, max_attempts=1)
    rig.wait_for("start", "bystander")
    rig.send("poison", do="sigkill")
    rig.wait_for("start", "bystander", count=2)
    rig.wait_for_counts(ready=1, claimed=1)
    rig.open("bystander")
    assert worker.wait() == 0
    assert rig.labels("start") == ["bystander", "poison", "bystander", *["poison"] * 3]
    assert rig.failed().value["label"] == "poison"


def test_poison_fails_with_no_supervisor_too(rig):
    rig.app.send_many([Act("poison", "exit_at_once"), Act("neighbour")])
    codes = [rig.consumer("run(until_empty=True)", lease=0.2).wait() for _ in range(5)]
    assert codes == [3, 3, 3, 3, 0]
    assert "while it ran alone" in rig.failed().error
    assert rig.labels("end") == ["neighbour"]
