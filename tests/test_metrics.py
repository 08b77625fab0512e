"""Metrics, as prometheus-client's own parser reads them."""

import sys
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import RedisServer
from tests.support.servers.redis_sets import RedisShards
from tests.support.waiting import wait_until
from workline import App
from workline.drivers.records import Limits
from workline.metrics import Metrics
from workline.operations.lookout import Lookout


def scrape(app):
    """The values, by their name and the values of their labels."""
    status, text = Metrics(Lookout(app.driver), app.namespace).page()
    assert status == 200
    values = {}
    for family in text_string_to_metric_families(text):
        assert family.documentation
        for name, labels, value, *_ in family.samples:
            assert family.type == ("counter" if name.endswith("_total") else "gauge")
            assert labels.pop("workline_namespace") == app.namespace
            values[" ".join([name.removeprefix("workline_"), *labels.values()])] = value
    return values


def test_the_counts_are_the_backends(app):
    queue = app.queue("email")
    queue.put_many(range(10))
    queue.put("later", delay=3600)
    queue.ack(queue.claim(3))
    queue.fail(queue.claim(2), "no")
    queue.claim(1)
    values = scrape(app)
    states = {"ready": 4, "delayed": 1, "blocked": 0, "claimed": 1, "failed": 2}
    assert {state: values[f"messages email {state}"] for state in states} == states
    assert (values["up"], values["runnable_messages email"]) == (1, 4)
    assert values["condition no_worker email"] == 1 and "drain_seconds email" not in values


def test_runnable_leaves_out_what_a_pause_or_a_limit_holds():
    with closing(App("memory://")) as app:
        for name in ("paused", "capped", "paced"):
            app.queue(name).put_many(range(100))
        app.queue("paused").pause()
        app.driver.configure("capped", "override", Limits(max_running=5))
        app.driver.configure("paced", "override", Limits(rate=20, period=60))
        app.queue("capped").ack(app.queue("capped").claim(4)[:2])
        values = scrape(app)
    runnable = [values[f"runnable_messages {name}"] for name in ("paused", "capped", "paced")]
    assert runnable == [0, 3, 20]
    assert (values["sent_total capped"], values["succeeded_total capped"]) == (100, 2)


def test_an_outage_shows_as_down_and_not_as_empty(cleanup):
    server = cleanup.enter_context(RedisServer())
    app = cleanup.enter_context(closing(App(server.url)))
    app.queue("email").put(1)
    metrics = Metrics(Lookout(app.driver), app.namespace)
    assert 'queue="email"' in metrics.page()[1]
    server.kill()
    wait_until(lambda: "queue=" not in metrics.page()[1])
    assert scrape(app) == {"up": 0}


def test_counters_are_withheld_while_a_shard_is_down(cleanup):
    shards = cleanup.enter_context(RedisShards(count=2, password="hunter2"))
    app = cleanup.enter_context(closing(App(shards.url.replace("//", "//:hunter2@").split())))
    for number in range(40):
        app.queue("email").put(number)
    assert scrape(app)["sent_total email"] == 40
    shards.servers[1].kill()
    values = scrape(app)
    assert sorted(value for name, value in values.items() if "shard_up" in name) == [0, 1]
    assert "runnable_messages email" in values and "sent_total email" not in values
    assert "hunter2" not in str(values)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    status, text = Metrics(Lookout(App("memory://").driver), "workline").page()
    assert status == 501 and "workline[metrics]" in text and text.count("\n") == 1
