"""Who gets in, and from where."""

import sys
import time

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.dashboard.visiting import TOKEN, Visitor, addresses, store_failed, words
from workline.dashboard import Dashboard, guard
from workline.errors import UsageError

#: From the range kept for documentation. It only fills in the ASGI scope.
AFAR = "192.0.2.7"
PAUSE = "/queues/email/pause"


@pytest.mark.parametrize(
    "options", [{}, {"token": None}, {"token": ""}, {"token": TOKEN, "local": True}]
)
def test_it_must_be_told_who_may_use_it(shop, options):
    with pytest.raises(UsageError, match="token"):
        Dashboard(shop, **options)


def test_a_missing_extra_is_named(shop, monkeypatch):
    monkeypatch.delitem(sys.modules, "workline.dashboard.guard")
    monkeypatch.setitem(sys.modules, "starlette.requests", None)
    with pytest.raises(UsageError, match=r"Install workline\[dashboard\]"):
        Dashboard(shop, local=True)


def test_local_means_this_machine_and_no_proxy(shop, site):
    assert Visitor(Dashboard(shop, local=True), address=AFAR).get("/").status_code == 403
    assert site.get("/", x_forwarded_for=AFAR).status_code == 403


def test_only_known_hosts_are_answered(shop):
    site = Visitor(Dashboard(shop, local=True, hosts=["Ops.test"]))
    for host in ("localhost:1", "127.0.0.1", "[::1]:80", "ops.test:8443"):
        assert site.get("/", host=host).status_code == 200
    for host in ("other.test", "localhost.other.test", "other.test@localhost", "localhost/x", "["):
        assert site.get("/", host=host).status_code == 400


def test_only_a_post_from_its_own_pages_changes_anything(shop, site):
    store_failed(shop, "email", ["no"])
    before = shop.queue("email").stats()
    for path in (PAUSE, "/retry", f"/delete?confirmed={time.time() + 9}"):
        site.get(path)
        for origin in (None, "null", "http://other.test", "http://localhost:81"):
            assert site.post(path, origin=origin).status_code == 403
        assert site.post(path, sec_fetch_site="same-site").status_code == 403
        assert site.post(path, {"for": "x" * 10_000}).status_code == 413
        assert Visitor(Dashboard(shop, local=True, read_only=True)).post(path).status_code == 403
    after = shop.queue("email").stats()
    assert (after.paused, after.failed) == (before.paused, before.failed) == (False, 1)


@pytest.mark.parametrize("back", ["//other.test", "/\\other.test", "javascript:x", "/\t/other"])
def test_it_leads_back_only_to_its_own_pages(site, back):
    assert site.post(PAUSE, {"back": back}, follow=False).headers["location"] == "/"
    page = site.request("GET", "/delete", params={"back": back})
    assert back not in addresses(page)


def test_every_answer_has_a_strict_policy(site):
    for page in (site.get("/"), site.get("/nowhere"), site.get("/", host="other.test")):
        policy = page.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_signing_in_and_out_under_a_prefix(shop, monkeypatch):
    host = Starlette(routes=[Mount("/ops/queues", Dashboard(shop, token=TOKEN))])
    site = Visitor(host, "https://localhost", AFAR)
    asked = site.get("/ops/queues/queues/email")
    assert asked.status_code == 401 and "shop.db" not in asked.text
    assert site.post(f"/ops/queues{PAUSE}").status_code == 401
    [sign_in] = addresses(asked, "/ops/queues/sign-in")
    assert "not the token" in words(site.post(sign_in, {"token": "é" * 20}))

    page = site.post(sign_in, {"token": TOKEN})
    assert (page.status_code, page.url.path) == (200, "/ops/queues/queues/email")
    cookie = page.history[0].headers["set-cookie"]
    assert all(part in cookie for part in ("HttpOnly", "Secure", "SameSite", "Path=/ops/queues"))
    assert TOKEN not in cookie + page.text
    assert addresses(page) == addresses(page, "/ops/queues/")
    assert "Paused" in words(site.post(addresses(page, f"/ops/queues{PAUSE}")[0]))
    assert site.post("/ops/queues/sign-out").status_code == 401

    monkeypatch.setattr(guard, "SESSION_SECONDS", -1)
    lapsed = f"{guard.COOKIE}={guard.Guard(TOKEN, None, False, ()).session()}"
    for cookie in (lapsed, lapsed.replace("=", "=9"), f"{guard.COOKIE}=x"):
        assert site.get("/ops/queues/", cookie=cookie).status_code == 401


def test_a_script_sends_the_token_as_a_header(shop):
    site = Visitor(Dashboard(shop, token=TOKEN), address=AFAR)
    assert site.get("/metrics").status_code == 401
    assert site.get("/metrics", authorization="Bearer wrong").status_code == 401
    assert "workline_up" in site.get("/metrics", authorization=f"Bearer {TOKEN}").text
    site.post(PAUSE, origin=None, authorization=f"Bearer {TOKEN}")
    assert shop.queue("email").stats().paused


def test_an_application_can_decide_for_itself(shop):
    def plain(request):
        return request.headers.get("user") == "kim"

    async def awaited(request):
        return plain(request)

    for authorize in (plain, awaited):
        site = Visitor(Dashboard(shop, authorize=authorize), address=AFAR)
        assert [site.get("/", user=user).status_code for user in ("kim", "sam")] == [200, 403]
