"""`workline dashboard` as a process, and in Chromium."""

import re
import signal
import sys

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.visiting import TOKEN, store_failed
from tests.support.servers import find_program
from tests.support.waiting import wait_until
from workline import Message

COMMAND = sys.executable, "-m", "workline", "dashboard"
expect.set_options(timeout=30_000)


class Step(Message):
    pass


@pytest.fixture(scope="module")
def browser():
    program = find_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def serve(shop, spawn):
    def start(*arguments, **options):
        process = spawn(*COMMAND, "--url", shop.driver.location, "--port=0", *arguments, **options)
        found = wait_until(lambda: re.search(r"http://\S+/\n", process.output), lambda: process)
        return process, found[0].strip()

    return start


def test_an_operator_signs_in_watches_and_deletes(shop, serve, browser, tmp_path):
    store_failed(shop, "email", ["<script>document.title = 'ran'</script>"] * 2)
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n", "utf-8")
    process, address = serve("--token-file", "token")
    with browser.new_page() as page:
        page.goto(address)
        page.get_by_label("token").fill(TOKEN)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_label("Find a queue").fill("half a wo")
        complaints = []
        page.on("console", lambda line: complaints.append(line.text))
        page.on("pageerror", complaints.append)

        shop.queue("email").put_many(range(41))
        expect(page.locator(".key.backlog")).to_have_text("Backlog 42")
        expect(page.locator(".backlog .line")).to_be_attached()
        expect(page.get_by_label("Find a queue")).to_have_value("half a wo")

        page.get_by_role("link", name="Failed").click()
        page.get_by_role("link", name="<script>").click()
        page.get_by_role("link", name="Delete all…").click()
        expect(page.get_by_role("heading")).to_have_text("Delete 2 failed messages?")
        assert shop.queue("email").stats().failed == 2
        page.get_by_role("button", name="Delete").click()
        expect(page.get_by_role("status")).to_have_text("Deleted 2 messages.")
        assert complaints == []

        page.goto(address)
        assert TOKEN not in " ".join(psutil.Process(process.pid).cmdline())
        process.signal(signal.SIGINT)
        assert process.wait() == 0 and TOKEN not in process.output
        expect(page.get_by_text("out of date")).to_be_visible()


def test_it_fits_a_phone_and_works_without_scripts(shop, serve, browser):
    store_failed(shop, "q" * 100, ["x" * 300], f'"{"y" * 300}"', "z" * 300, "N" * 200)
    shop.send_group([Step()], then=Step())
    _, address = serve()
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with browser.new_page(**phone, java_script_enabled=False) as page:
        for path in ("", "failed", "groups", f"queues/{'q' * 100}?state=failed", "queues/email"):
            page.goto(address + path)
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        page.get_by_role("button", name="Pause").click()
        expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert shop.queue("email").stats().paused


def test_beyond_loopback_it_needs_a_token(spawn):
    refused = spawn(*COMMAND, "--host", "0.0.0.0")
    assert refused.wait() == 2
    assert refused.output.count("\n") == 1 and "WORKLINE_DASHBOARD_TOKEN" in refused.output
