"""What holds across shards that are all up."""

import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.drivers.shards.places import key_on, places, put_everywhere
from tests.support.queues import LONG, DriverQueue, names, run, single, want
from tests.support.waiting import wait_until
from workline import Context, Message
from workline.claims.opened import Opened
from workline.drivers.records import GROUP_BROKEN, Limits, Mark, Settlement
from workline.errors import Unsupported


def test_sends_go_round_and_one_claim_takes_from_all(q):
    for n in range(30):
        q.put(f"m{n}")
    assert q.counts() == {"ready": 30}
    assert sorted(q.listed("ready", limit=1)) == sorted(f"m{n}" for n in range(30))
    claim = q.claim()
    assert Counter(places(claim).values()) == {0: 10, 1: 10, 2: 10}
    assert not q.exchange(Settlement(claim.token, [Opened(claim, None).ack_the_rest()])).lost
    assert (q.counts(), q.stats().done) == ({}, 30)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_forks_do_not_all_begin_with_one_shard(q):
    q.put("parent")
    for n in range(20):
        child = multiprocessing.get_context("fork").Process(target=q.put, args=[f"m{n}"])
        child.start()
        child.join()
    found = places(q.claim())
    assert len({found[f"m{n}"] for n in range(20)}) > 1


def test_claims_go_round(q):
    put_everywhere(q, 2)
    assert {place for _ in range(3) for place in places(q.claim(1)).values()} == {0, 1, 2}


def test_what_was_given_back_unstarted_is_claimed_next(q):
    put_everywhere(q, 2)
    claim = q.claim(1)
    q.give_back(claim, started=False)
    assert names(q.claim(1)) == names(claim)


def test_a_key_has_one_shard_in_every_process(q, second):
    for place in range(3):
        q.put_one(f"first{place}", key=key_on(place))
        DriverQueue(second).put_one(f"second{place}", key=key_on(place))
    assert places(q.claim()) == {f"first{place}": place for place in range(3)}
    assert q.counts() == {"claimed": 3, "blocked": 3}


def test_a_claim_lives_while_any_part_does(q, second):
    first, *_ = put_everywhere(q)
    claim = q.claim()
    q.ack(claim, first)
    assert q.driver.renew([claim.token], LONG) == second.renew([claim.token], LONG) == []
    assert not q.exchange(Settlement(claim.token, [Opened(claim, None).ack_the_rest()])).lost
    assert second.renew([claim.token], LONG) == [claim.token]


def test_another_process_recovers_every_part_of_a_claim(q, second):
    sent = put_everywhere(q)
    claim = q.claim(lease=0.01)
    wait_until(lambda: [len(each.pieces) for each in second.abandoned()] == [3])
    assert DriverQueue(second).give_back(*second.abandoned(), if_expired=True)
    assert not q.ack(claim)
    assert sorted(q.drain()) == sent


def test_a_resent_want_returns_the_same_claim(q):
    put_everywhere(q, 2)
    request = want(3)
    assert q.exchange(want=request).claim == q.exchange(want=request).claim
    assert q.counts() == {"ready": 3, "claimed": 3}


def test_a_pause_by_a_verdict_reaches_every_shard(q):
    put_everywhere(q)
    q.retry(q.claim(1), pause=LONG)
    assert q.claim() is None


def test_a_result_is_found_on_any_shard(q, second):
    sent = put_everywhere(q)
    q.ack(q.claim(), result=b"42", keep=LONG)
    assert [second.notes("result", name) for name in sent] == [{name: b"42"} for name in sent]


def test_a_move_keeps_keys_in_order(q, other):
    sent = [f"m{n}" for n in range(6)]
    q.driver.put([single(name, key=key_on(1)) for name in sent])
    assert q.driver.change(q.rows("ready"), "move", "other") == 1
    assert q.driver.change(q.rows("ready"), "move", "other") == 1
    assert q.driver.change(q.rows("blocked"), "move", "other") == 3
    assert q.driver.change(q.rows("ready"), "move", "other") == 1
    sent.append(sent.pop(2))
    assert (q.counts(), other.drain(), set(q.driver.stats())) == ({}, sent, {"q", "other"})


class TestLimits:
    def test_a_rate_set_later_binds_messages_on_every_shard(self, q, second):
        put_everywhere(q, 4)
        q.give_back(q.claim(1))
        DriverQueue(second).limit("override", rate=5, period=LONG)
        with ThreadPoolExecutor(4) as pool:
            claims = list(pool.map(DriverQueue.claim, [q, DriverQueue(second)] * 4, [2] * 8))
        assert sum(map(len, map(names, claims))) + len(q.drain()) == 5

    def test_a_rate_that_only_workers_declare_holds_and_refunds(self, q):
        put_everywhere(q, 4)
        limits = Limits(rate=5, period=LONG)
        claim = q.claim(declared=limits)
        assert (len(names(claim)), q.claim(declared=limits)) == (5, None)
        q.give_back(claim, *names(claim)[3:], started=False)
        assert len(names(q.claim(declared=limits))) == 2

    def test_an_empty_queue_uses_up_no_permits(self, q):
        q.limit(rate=3, period=LONG)
        assert [q.claim() for _ in range(5)] == [None] * 5
        put_everywhere(q, 2)
        assert len(q.drain()) == 3

    def test_racing_claims_never_pass_max_running(self, q, second):
        put_everywhere(q, 8)
        q.limit(max_running=4)
        with ThreadPoolExecutor(6) as pool:
            claims = list(pool.map(DriverQueue.claim, [q, DriverQueue(second)] * 6))
        claims = [claim for claim in [*claims, q.claim()] if claim]
        assert sum(map(len, map(names, claims))) == q.stats().claimed == 4
        q.ack(claims[0], names(claims[0])[0])
        assert len(names(q.claim())) == 1


class TestOutbox:
    def test_follow_ups_reach_their_keys_once_and_in_order(self, q, other, second):
        q.driver.put([single(f"p{n:02}", key="parent") for n in range(30)])

        def sweep():
            while q.counts():
                second.abandoned()

        with ThreadPoolExecutor(1) as pool:
            sweeping = pool.submit(sweep)
            while claim := q.claim():
                [name] = names(claim)
                children = [single(f"{at}{name}", "other", key=key_on(at)) for at in range(3)]
                q.ack(claim, follow_ups=[*children, run(f"x{name}", queue="other")])
            sweeping.result()
        handled = other.drain()
        for kind in "012":
            assert [n for n in handled if n[0] == kind] == [f"{kind}p{n:02}" for n in range(30)]
        assert len(handled) == len(set(handled)) == 120

    def test_a_marked_put_happens_once_whatever_its_shards(self, q, second):
        for driver, tick in [(q.driver, "a"), (second, "b")]:
            entries = [single(f"{tick}{place}", key=key_on(place)) for place in range(3)]
            driver.put(entries, Mark("tick", "daily", 1))
        assert sorted(q.drain()) == ["a0", "a1", "a2"]


class TestGroups:
    """Members with keys are on every shard, and the gate's key puts it on one of them."""

    @pytest.fixture(autouse=True, params=["sent", "sent in parts", "imported", "as a follow-up"])
    def _group(self, request, q):
        members = [single(f"m{place}", key=key_on(place), group="then") for place in range(3)]
        entries = [*members, single("then", "other", key=key_on(1), gate=True)]
        if request.param == "as a follow-up":
            q.put_one("parent", key=key_on(0))
            q.ack(q.claim(), follow_ups=entries)
        elif request.param == "imported":
            for number, entry in enumerate(entries):
                q.driver.put([entry], Mark("import", "file", number))
        else:
            for part in [entries] if request.param == "sent" else [[e] for e in entries]:
                q.driver.put(part)

    def gate(self, driver):
        row = driver.find("then")
        return row.state, row.pending

    def test_the_gate_shows_its_progress_and_opens_once(self, q, other, second):
        claim = q.claim()
        for left, name in [(3, "m0"), (2, "m2"), (1, "m1")]:
            assert (self.gate(second), other.counts()) == (("blocked", left), {"blocked": 1})
            q.ack(claim, name)
        assert (other.drain(), second.find("then")) == (["then"], None)

    def test_a_broken_gate_fails_and_can_be_retried(self, q, other):
        q.change("m2", "delete")
        assert q.driver.find("then").entry.history == GROUP_BROKEN
        assert q.change("then", "retry") == 1
        assert self.gate(q.driver) == ("blocked", 2)
        assert (sorted(q.drain()), other.drain()) == (["m0", "m1"], ["then"])

    def test_a_cancelled_gate_never_runs(self, q, other):
        assert q.change("then", "delete") == 1
        assert (q.driver.find("then"), len(q.drain()), other.drain()) == (None, 3, [])


class Step(Message):
    n: int


class Ordered(Message, queue="ordered", ordered_by="key"):
    key: int
    n: int


class Done(Message, queue="done", keep_result=60):
    pass


def test_a_batch_is_spread_unless_it_is_kept_together(app, q):
    queue = app.queue("q")
    queue.put_many(range(6000))
    claim = q.claim(6000)
    sizes = Counter()
    for piece in claim.pieces:
        sizes[piece.seq >> 52] += piece.count
    assert list(sizes.values()) == pytest.approx([2000] * 3, rel=0.1)
    queue.put_many(range(5000), together=True)
    assert queue.take(5000) == list(range(5000))
    app.send_many(map(Step, range(5000)), together=True)
    assert [item.value["n"] for item in app.queue("default").claim(5000)] == list(range(5000))


def test_a_consumer_keeps_keys_groups_and_results(app):
    seen = []

    @app.handler
    def step(msg: Step, ctx: Context):
        ctx.send(Ordered(msg.n % 5, msg.n))

    @app.handler
    def ordered(msg: Ordered):
        seen.append(msg)

    @app.handler
    def done(msg: Done):
        return sum(each.n >= 100 for each in seen)

    app.send_many(map(Step, range(50)), together=True)
    gate = app.send_group([Ordered(n % 7 + 10, n) for n in range(100, 150)], then=Done())
    assert app.status(gate).group.done == 0
    app.consumer().run(until_empty=True)
    assert app.result(gate) == 50
    assert len(seen) == 100
    assert sorted(seen, key=lambda m: m.key) == sorted(seen, key=lambda m: (m.key, m.n))


def test_a_supervised_worker_that_crashes_loses_nothing(app, backend, spawn, tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    app.send_many(map(Step, range(1000)))
    command = [sys.executable, "-m", "workline", "worker", "shop:app", "--until-empty"]
    worker = spawn(*command, env=backend.env)
    assert worker.wait(60) == 0, worker.output
    assert (tmp_path / "crashed").exists()
    assert set(map(int, (tmp_path / "handled").read_text().split())) == set(range(1000))


SHOP = """
import os
from workline import App, Message

app = App()

class Step(Message):
    n: int

@app.handler
def step(msg: Step):
    if msg.n == 550 and not os.path.exists("crashed"):
        open("crashed", "w").close()
        os._exit(1)
    with open("handled", "a") as handled:
        print(msg.n, file=handled)
"""


def test_a_transaction_cannot_be_joined(app):
    with pytest.raises(Unsupported, match="shards"):
        app.send(Step(1), connection=object())
