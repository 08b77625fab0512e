"""Operators' calls that would have given a wrong or partial result."""

import io
from contextlib import closing

import pytest

from tests.support.apps import Job, counts
from tests.support.backends import fresh_namespace
from tests.support.servers import BeanstalkdServer
from tests.support.servers.redis_sets import RedisCluster
from workline import App, BackendError, Message, Unsupported
from workline.operations import changes, exporting, importing
from workline.operations.selection import Filter, Selection


def exported(app):
    file = io.BytesIO()
    exporting.export(app.driver, None, file.write)
    return io.BytesIO(file.getvalue())


@pytest.fixture
def tubes(common_server):
    with closing(App(common_server(BeanstalkdServer).url, namespace=fresh_namespace())) as app:
        yield app


def test_a_delay_survives_an_export_from_beanstalkd(tubes):
    id, target = tubes.send(Job(1), delay=3600), App("memory://")
    importing.import_backlog(target.driver, exported(tubes))
    assert target.status(id).state == "delayed"


def test_an_import_that_beanstalkd_cannot_hold_stores_nothing(tubes):
    source = App("memory://")
    source.queue("default").put_many(range(2500))
    source.queue("default").put("urgent", priority=40_000)
    with pytest.raises(Unsupported, match="priority"):
        importing.import_backlog(tubes.driver, exported(source))
    assert counts(tubes) == {}


def test_one_shard_of_a_set_is_neither_exported_nor_imported_into(tmp_path):
    urls = [f"sqlite:///{tmp_path}/{name}.db" for name in "ab"]
    with closing(App(" ".join(urls))) as whole, closing(App(urls[0])) as part:
        whole.send_many(map(Job, range(10)))
        with pytest.raises(BackendError, match="one shard of a set"):
            exported(part)
        with pytest.raises(BackendError, match="one shard of a set"):
            importing.import_backlog(part.driver, exported(whole))


class Balance(Message, ordered_by="account"):
    account: str


def test_a_cluster_refuses_a_move_that_would_split_a_key(common_server):
    with closing(App(common_server(RedisCluster).url, namespace=fresh_namespace())) as app:
        app.send(Balance("B"))
        app.send_group([Balance("B")], then=Job(1))
        selection = Selection(app.driver, ["default"], Filter(states=["ready", "blocked"]))
        with pytest.raises(Unsupported, match="Nothing was moved"):
            changes.apply(selection, "move", "slow")
        assert (counts(app), counts(app, "slow")) == ({"ready": 1, "blocked": 2}, {})
