"""Workers wait out an outage, keep their unsent acks, say so once, and go on."""

import signal
import time
from http.client import HTTPConnection

import pytest

from tests.support.waiting import wait_until

DOWN, BACK = "The backend is unavailable", "The backend is back"


def get(address, path):
    connection = HTTPConnection(address, timeout=30)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode().strip()
    finally:
        connection.close()


def finish(rig, worker):
    """See that it still works, and that nothing ran twice."""
    rig.send("afterwards")
    rig.wait_for("end", "afterwards")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert rig.counts() == {}
    assert len(set(rig.labels("start"))) == len(rig.labels("start"))
    assert "was lost" not in worker.output


@pytest.mark.needs("stored_claims")
def test_a_restart_is_logged_once_and_shows_in_ready_but_not_in_live(each_rig, private_backend):
    rig, server = each_rig, private_backend.server
    rig.send("across", do="wait")
    worker = rig.worker("--http", "127.0.0.1:0")
    rig.wait_for("start")
    address = rig.http(worker)
    wait_until(lambda: get(address, "/ready") == (200, "ok"))
    server.kill()
    rig.open("across")
    worker.wait_for(DOWN)
    wait_until(lambda: get(address, "/ready") == (503, "the backend is unavailable"))
    assert get(address, "/live") == (200, "ok")
    server.start()
    wait_until(lambda: get(address, "/ready") == (200, "ok"))
    finish(rig, worker)
    assert (worker.output.count(DOWN), worker.output.count(BACK)) == (1, 1)


def test_a_worker_started_in_an_outage_waits_but_until_empty_fails(each_rig, private_backend):
    private_backend.server.kill()
    worker, hasty = each_rig.worker(), each_rig.worker("--until-empty")
    worker.wait_for(DOWN)
    assert hasty.wait() == 1
    private_backend.server.start()
    finish(each_rig, worker)


def test_after_a_freeze_longer_than_the_lease_no_live_claim_is_recovered(each_rig, private_backend):
    rig, server = each_rig, private_backend.server
    rig.send("across", do="wait")
    holder = rig.consumer(lease=1.5)
    rig.wait_for("start")
    other = rig.worker(lease=1.5)
    rig.wait_for("up", count=2)
    rig.send("proof that it has connected")
    rig.wait_for("end")
    server.freeze()
    holder.signal(signal.SIGSTOP)  # So that the other worker is the first to get through.
    time.sleep(1.6)  # The fault itself: the lease runs out.
    server.thaw()
    rig.send("proof that it is back")
    rig.wait_for("end", count=2)
    holder.signal(signal.SIGCONT)
    rig.open("across")
    rig.wait_for("end", "across")
    rig.wait_for_counts()
    finish(rig, other)


@pytest.mark.parametrize("fault", ["cut", "drop_request", "drop_reply"])
@pytest.mark.needs("stored_claims")
def test_a_faulty_network_repeats_nothing(each_rig, proxy, fault):
    rig = each_rig
    worker = rig.worker(env={"WORKLINE_URL": proxy.url})
    for round in range(3):
        rig.send(f"held {round}", do="wait")
        rig.send(*(f"{round}.{number}" for number in range(20)))
        rig.wait_for("start", f"held {round}")
        for _ in range(2):  # A driver may try a second time by itself.
            getattr(proxy, fault)()
        rig.open(f"held {round}")
        rig.wait_for_counts()
    assert proxy.dropped or fault == "cut"
    proxy.heal()
    finish(rig, worker)
    assert worker.output.count(DOWN) == worker.output.count(BACK) <= 6


def test_ready_turns_false_on_stopping(rig):
    rig.send("slow", do="wait")
    worker = rig.worker("--http", "127.0.0.1:0")
    address = rig.http(worker)
    rig.wait_for("start")
    assert get(address, "/other")[0] == 404
    taken = rig.worker("--http", address)
    assert taken.wait() == 2 and "Give --http another address" in taken.output
    worker.signal(signal.SIGTERM)
    wait_until(lambda: get(address, "/ready") == (503, "stopping"))
    assert get(address, "/live?from=probe") == (200, "ok")
