"""Moves between a cluster's slots, which take more than one step."""

from contextlib import closing

import pytest

from tests.support.backends import fresh_namespace
from tests.support.queues import LONG, single
from tests.support.servers.redis_sets import RedisCluster
from tests.support.waiting import wait_until
from workline.drivers import open_driver
from workline.drivers.shards.moving import Mover


@pytest.fixture
def driver(common_server):
    with closing(open_driver(common_server(RedisCluster).url, fresh_namespace())) as driver:
        yield driver


def test_the_sweep_finishes_a_move_whose_process_died(q, other, monkeypatch):
    q.driver.put([single("a"), single("b", delay=LONG)])
    with monkeypatch.context() as patch:
        patch.setattr(Mover, "_finish", lambda *_: 0)
        q.driver.change(q.rows("ready") + q.rows("delayed"), "move", "other")
    assert q.counts() == other.counts() == {}
    monkeypatch.setattr("workline.drivers.shards.moving.STALLED", 0)
    wait_until(lambda: q.driver.abandoned() or other.counts())
    assert other.counts() == {"ready": 1, "delayed": 1}


def test_a_waiting_group_stays_where_it_is(q):
    q.driver.put([single("a", group="then"), single("then", gate=True)])
    assert [q.change(name, "move", "other") for name in ("a", "then")] == [0, 0]
    assert q.drain() == ["a", "then"]
