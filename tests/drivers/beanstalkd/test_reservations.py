"""Claims on top of reservations: time-to-run, disconnects, forks and restarts."""

import asyncio
import os
import signal
import sys
import time
from contextlib import closing

import greenstalk
import pytest

from tests.support.apps import Job, counts, drain, record
from tests.support.servers import BeanstalkdServer
from tests.support.waiting import wait_until
from workline import App, Message, NotConfirmed
from workline.drivers.beanstalkd import pool

POISONED = """
import os, sys
from workline import App, Message

app = App(sys.argv[1])

class Job(Message):
    n: int

@app.handler
def handle(msg: Job):
    print("ran", msg.n, flush=True)
    if msg.n == 12:
        os._exit(9)

app.consumer().run(until_empty=True)
"""

SLEEPER = """
import os, sys, time
from workline import App

app = App(sys.argv[1], lease=1000)
claims = {name: app.queue(name).claim() for name in sys.argv[2:]}
if not os.fork():
    time.sleep(100)
print("claimed", flush=True)
while not os.path.exists("go"):
    time.sleep(0.01)
for name, items in claims.items():
    if app.queue(name).ack(items):
        print(f"lost {name}.")
print("settled", flush=True)
"""


def test_a_claim_outlasts_the_shortest_time_to_run(client, queue):
    ids = [client.put(b"1", ttr=ttr) for ttr in (60, 1, 60)]
    items = queue.claim(3)
    wait_until(lambda: client.stats_job(ids[1])["age"] >= 2)
    assert [client.stats_job(id)["timeouts"] for id in ids] == [0, 0, 0]
    assert (queue.claim(), queue.ack(items), queue.stats().claimed) == ([], [], 0)


def test_an_untouched_claim_goes_to_another_process_as_an_attempt(client, new_app, queue):
    client.put(b"1", ttr=3600)
    idle = new_app(lease=0.05).queue("default")
    stale = idle.claim()
    [item] = queue.claim(wait=30)
    assert (item.id, item.attempt) == (stale[0].id, 2)
    assert (idle.ack(stale), queue.ack(item)) == (stale, [])


def test_each_disconnect_is_an_attempt_of_a_value(app, queue):
    queue.put_many(range(6))
    for count in (4, 2):
        queue.claim(count)
        app.driver.close()
        wait_until(lambda: counts(app) == {"ready": 6})
    assert [item.attempt for item in queue.claim(6)] == [3, 3, 2, 2, 1, 1]


def test_a_lapse_is_noticed_behind_a_message_that_was_delayed(app, queue):
    queue.put("delayed", delay=1)
    queue.put("lapsed")
    assert queue.claim()[0].value == "lapsed"
    queue.put("new")
    app.driver.close()
    wait_until(lambda: counts(app) == {"ready": 3})
    assert {item.value: item.attempt for item in queue.claim(3)}["lapsed"] == 2


def test_the_time_to_run_follows_the_lease(server):
    app = App(server.url, lease=3.5, namespace="leased")
    app.queue("q").put(1)
    with greenstalk.Client(("127.0.0.1", server.port), use="leased/q") as client:
        assert client.stats_job(client.peek_ready())["ttr"] == 4
    app.close()


def test_a_message_too_large_fails_no_send_that_shares_its_write(app):
    async def send_all():
        values = ["x" * 100_000 if n == 20 else n for n in range(40)]
        sends = [app.asend(Text(str(value))) for value in values]
        return await asyncio.gather(*sends, return_exceptions=True)

    class Text(Message):
        text: str

    outcomes = asyncio.run(send_all())
    assert [n for n, each in enumerate(outcomes) if isinstance(each, Exception)] == [20]
    assert app.queue("default").stats().ready == 39


def test_poison_is_buried_with_its_reason_without_a_supervisor(server, app, queue, spawn):
    ids = app.send_many(map(Job, range(30)))
    ran = []
    for _ in range(5):
        worker = spawn(sys.executable, "-c", POISONED, server.url)
        code = worker.wait()
        ran += [int(line[4:]) for line in worker.output.splitlines() if line.startswith("ran ")]
    assert (code, ran.count(12), set(ran)) == (0, 4, set(range(30)))
    [failed] = queue.peek("failed")
    assert (failed.id, counts(app)) == (ids[12], {"failed": 1})
    assert "died" in failed.error
    assert "crashed its process 3 times" in worker.output
    seen = record(app)
    queue.retry_failed()
    drain(app)
    assert seen == [Job(12)]


def test_a_late_ack_does_not_delete_a_job_that_timed_out(server, client, spawn, tmp_path):
    def timed_out():
        return {tube for tube in tubes if client.stats_job(ids[tube])["state"] == "ready"}

    # A touch that is on its way may save one job, so there are several, each on its connection.
    tubes, ids = [f"t{n}" for n in range(5)], {}
    for tube in tubes:
        client.use(tube)
        ids[tube] = client.put(b"1", ttr=1)
    holder = spawn(sys.executable, "-c", SLEEPER, server.url, *tubes)
    holder.wait_for("claimed")
    # The server misses a deadline that it meets to the microsecond, so it sleeps through these.
    server.freeze()
    holder.signal(signal.SIGSTOP)
    all_due = time.monotonic() + 1.1
    wait_until(lambda: time.monotonic() > all_due)
    server.thaw()
    lost = wait_until(timed_out)
    (tmp_path / "go").touch()
    holder.signal(signal.SIGCONT)
    holder.wait_for("settled")
    for tube in lost:
        assert f"lost {tube}." in holder.output
        assert client.stats_job(ids[tube])["state"] == "ready"


def test_a_forked_child_does_not_keep_its_dead_parents_jobs(server, client, spawn):
    id = client.put(b"1", ttr=3600)
    holder = spawn(sys.executable, "-c", SLEEPER, server.url, "default")
    holder.wait_for("claimed")
    assert client.stats_job(id)["state"] == "reserved"
    holder.signal(signal.SIGKILL)
    wait_until(lambda: client.stats_job(id)["state"] == "ready")


def test_an_ack_is_not_replayed_on_the_job_that_has_its_number_after_a_restart(server, queue):
    queue.put("old")
    items = queue.claim()
    server.kill()
    server.start()
    queue.put("new")
    assert (queue.ack(items), queue.take()) == (items, ["new"])


def test_a_pause_outlives_an_empty_tube_and_a_restart():
    with BeanstalkdServer(durable=True) as server, closing(App(server.url)) as app:
        queue = app.queue("email")
        queue.pause()
        assert app.driver.stats()["email"].paused
        queue.put(1)
        assert queue.take() == []
        server.restart()
        assert (queue.stats().paused, queue.take(), app.driver.warnings()) == (True, [], [])
        queue.resume()
        assert queue.take() == [1]


def test_a_send_to_a_silent_server_ends(server, app, monkeypatch):
    app.send(Job(1))
    monkeypatch.setattr(pool, "deadline_from_now", lambda: time.monotonic() + 0.2)
    server.freeze()
    with pytest.raises(NotConfirmed, match="did not answer"):
        app.send_many(map(Job, range(2000)))


def test_a_draining_server_refuses_sends_and_lets_workers_finish(server, app, client, queue):
    queue.put_many(["ack", "fail", "release"])
    os.kill(client.stats()["pid"], signal.SIGUSR1)
    wait_until(lambda: str(client.stats()["draining"]).lower() == "true")
    with pytest.raises(NotConfirmed, match="DRAINING"):
        queue.put(1)
    done, failed, released = queue.claim(3)
    assert queue.ack(done) + queue.fail(failed, "why") + queue.release(released) == []
    assert counts(app) == {"ready": 1, "failed": 1}
