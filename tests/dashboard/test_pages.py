"""What the pages show, and what their buttons do."""

import re
import threading
from contextlib import closing

import pytest

from tests.dashboard.visiting import Visitor, addresses, store_failed, words
from tests.support.servers import RedisServer
from tests.support.servers.redis_sets import RedisShards
from tests.support.waiting import wait_until
from workline import App, Message
from workline.dashboard import Dashboard, charts, errands, glimpses
from workline.forecast.presence import Presence, Running
from workline.forecast.samples import Sample

PAGES = ["/", "/queues/email", "/workers", "/failed", "/groups", "/schedules"]


class Photo(Message, queue="photos"):
    number: int


class Album(Message, queue="photos"):
    pass


def confirm(site, link):
    """Follow a link to a delete, and return a function that agrees to it."""
    page = site.get(link)
    asked_at = re.search(r'name="confirmed" value="([^"]+)"', page.text)[1]
    return lambda: site.post(addresses(page, "/delete")[0], {"confirmed": asked_at})


def test_failures_are_grouped_retried_and_deleted(app, each_site):
    site, queue = each_site, app.queue("email")
    errors = [f"Timeout for order {number}" for number in (1041, 1042, 1043)]
    store_failed(app, "email", [*errors, "HTTP 5", "HTTP 50"], '{"to":"Kim"}', "in post_it")
    failed = site.get("/failed")
    assert "3 Timeout for order … email" in words(failed)
    shown = site.read(addresses(failed, "/failed?cause")[0])
    assert all(part in shown for part in ("order 1042", '"to": "Kim"', "in post_it"))

    assert "Retried 3 messages." in words(site.post(addresses(failed, "/retry?cause")[0]))
    assert (queue.stats().ready, queue.stats().failed) == (3, 2)
    agree = confirm(site, addresses(failed, "/delete?cause")[1])
    assert queue.stats().failed == 2
    assert "Deleted 1 message." in words(agree())
    assert [each.error for each in queue.peek("failed")] == ["HTTP 50"]


def test_every_page_opens_and_a_queue_is_paused_and_resumed(app, each_site):
    app.queue("email").put_many(range(30))
    for path in PAGES:
        each_site.read(path)
    assert "No worker is listening" in each_site.read("/")
    paused = each_site.post("/queues/email/pause?back=/queues/email", {"for": "5m"})
    assert "Paused for another 5 min" in words(paused) and app.queue("email").stats().paused
    each_site.post(addresses(paused, "/queues/email/resume")[0])
    assert not app.queue("email").stats().paused


def test_a_delete_needs_confirming_and_spares_what_fails_meanwhile(shop, site):
    store_failed(shop, "email", ["old"])
    assert site.post("/delete").status_code == 400
    agree = confirm(site, "/delete")
    store_failed(shop, "email", ["new"])
    shop.queue("other").put(1)
    agree()
    assert [each.error for each in shop.queue("email").peek("failed")] == ["new"]
    assert shop.queue("email").stats().ready == 1


def test_one_message_is_changed_only_in_the_state_that_was_shown(shop, site):
    [failed] = store_failed(shop, "email", ["no"])
    agree = confirm(site, f"/delete?id={failed}")
    site.post(f"/retry?id={failed}")
    assert agree().status_code in (404, 409)
    later = shop.send(Photo(1), delay=3600)
    assert "Delayed" in site.read(f"/message?id={later}")
    site.post(f"/retry?id={later}&state=delayed")
    assert (shop.queue("email").stats().ready, shop.queue("photos").stats().ready) == (2, 1)


def test_workers_groups_and_schedules(shop):
    shop.send_group([Photo(1), Photo(2), Photo(3)], then=Album())
    shop.schedule(Album(), every=3600, name="hourly")

    @shop.handler
    def handle(photo: Photo):
        pass

    assert shop.consumer().once()
    running = [Running("Photo", "id-1", "photos", shop.driver.now() - 600)]
    Presence(shop.driver, "owner", {"photos": 4}, 4).publish(running)
    site = Visitor(Dashboard(shop, local=True))
    assert "Photo id-1 for 10 min" in site.read("/workers")
    assert re.search(r"Album photos .* 1 of 3 done", site.read("/groups"))
    assert re.search(r"hourly every 3600s Last sent .* Next ", site.read("/schedules"))
    assert "hourly Last sent" in Visitor(Dashboard(shop.driver.location, local=True)).read(
        "/schedules"
    )


def test_text_stays_text_and_passwords_stay_hidden(shop, site):
    markup = "<img src=x>"
    error = f"{markup} \x1b\u202e at postgresql://kim:hunter2!x@db.test/shop, with password=hunter2"
    body = f'{{"note":"{markup}","password":"hunter2 \\" hunter2","api_key":"hunter2"}}'
    [one] = store_failed(shop, "email", [error], body, "{'token': 'hunter2'}" + markup, markup)
    cause = addresses(site.get("/failed"), "/failed?cause")[0]
    for path in ("/failed", cause, "/queues/email?state=failed", f"/delete?id={one}"):
        page = site.get(path)
        assert markup in words(page)
        assert not re.search(f"{markup}|hunter2|\x1b|\u202e", page.text)
    assert markup not in site.get(f"/?find=%22%3E{markup}").text


def test_reads_are_bounded_and_say_so(shop, site, monkeypatch):
    monkeypatch.setattr(glimpses, "MOST_ROWS", 100)
    store_failed(shop, "email", ["common"] * 300)
    store_failed(shop, "sms", ["rare"] * 10)
    for number in range(200):
        shop.queue(f"tenant-{number:03}").put(number)
    failed = site.read("/failed")
    assert "only the first 100 of 310" in failed and "90+ common" in failed and "rare" in failed
    assert "The first 25 of 300" in site.read("/queues/email?state=failed")
    assert "Page 1 of 9" in site.read("/") and "tenant-199" in site.read("/?page=9")
    assert site.get("/?find=T-19").text.count("<article") == 10
    retry = addresses(site.get("/failed"), "/retry?cause")[0]
    assert "Retried 300 messages." in words(site.post(retry))


def test_a_long_change_goes_on_behind_the_page(shop, site, monkeypatch):
    store_failed(shop, "email", ["no"] * 3)
    go_on, change = threading.Event(), shop.driver.change
    monkeypatch.setattr(errands, "_PATIENCE", 0)
    monkeypatch.setattr(shop.driver, "change", lambda *given: go_on.wait(30) and change(*given))
    page = site.post("/retry?back=/failed")
    assert "Retrying messages" in words(page) and "data-live" in page.text
    assert "still under way" in words(site.post("/retry"))
    go_on.set()
    wait_until(lambda: "Retried 3 messages." in site.read(str(page.url)))


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/nowhere", 404),
        ("/queues/typo", 404),
        ("/queues/email?state=odd", 400),
        ("/queues/email?span=x", 200),
        ("/?page=²", 200),
        ("/?page=99", 200),
        ("/message?id=%00", 404),
        ("/failed?cause=gone", 404),
    ],
)
def test_a_wrong_address_gets_a_plain_answer(site, path, status):
    assert site.get(path).status_code == status


def test_a_missing_database_is_named_and_not_created(tmp_path):
    page = Visitor(Dashboard(f"sqlite:///{tmp_path}/typo.db", local=True)).get("/")
    assert page.status_code == 503 and "There is no database at" in words(page)
    assert list(tmp_path.iterdir()) == []


def test_an_outage_is_a_message_that_passes(cleanup):
    server = cleanup.enter_context(RedisServer("requirepass hunter2"))
    app = cleanup.enter_context(closing(App(server.url.replace("//", "//:hunter2@"))))
    site = Visitor(Dashboard(app, local=True))
    server.kill()
    for page in (*map(site.get, PAGES), site.post("/retry")):
        assert page.status_code == 503 and "The backend is unavailable" in words(page)
        assert not re.search("hunter2|Traceback", page.text)
    server.start()
    wait_until(lambda: site.get("/").status_code == 200)
    assert "hunter2" not in site.get("/").text


def test_a_shard_that_is_down_is_named(cleanup):
    shards = cleanup.enter_context(RedisShards(count=2))
    app = cleanup.enter_context(closing(App(shards.url.split())))
    store_failed(app, "email", ["no"] * 20)
    site = Visitor(Dashboard(app, local=True))
    shards.servers[1].kill()
    for path in PAGES:
        assert re.search(rf"shard \S+:{shards.servers[1].port}\S* is down", site.read(path)), path


def test_charts_put_time_across_and_amounts_up():
    samples = [Sample(at, backlog=200 - 2 * at, sent=at, done=3 * at) for at in (0, 30, 60)]
    backlog, rates = charts.backlog_chart(samples, 900), charts.rates_chart(samples, 900)
    assert (backlog.span, backlog.top, rates.top) == (60, 200, 200)
    assert backlog.lines[0].stroke == "M0.0,0.0 300.0,30.0 600.0,60.0"
    assert [line.stroke for line in rates.lines] == [
        "M0.0,70.0 300.0,70.0 600.0,70.0",
        "M0.0,10.0 300.0,10.0 600.0,10.0",
    ]
