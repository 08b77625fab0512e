import io
from contextlib import closing

import pytest
from msgspec.structs import replace

from tests.support.queues import LONG, DriverQueue, run, single
from tests.support.servers import BeanstalkdServer
from workline import App, Message, Unsupported, UsageError
from workline.drivers.memory import MemoryDriver
from workline.drivers.records import STATES, Entry
from workline.operations.exporting import export
from workline.operations.importing import import_backlog


def exported(driver, queues=None):
    file = io.BytesIO()
    export(driver, queues, file.write)
    file.seek(0)
    return file


def contents(driver):
    return {
        (queue, state): [
            (replace(row.entry, delay=round(row.entry.delay, -3)), row.pending)
            for row in DriverQueue(driver, queue).rows(state)
        ]
        for queue in ("a", "q")
        for state in STATES
    }


@pytest.mark.needs("ordered_by", "latest_by", "unique_by", "send_group")
def test_everything_about_a_row_survives_both_ways(driver):
    source = MemoryDriver()
    source.put(
        [
            single("head", key="k", failed=True, history=b'{"attempts":3,"error":"no"}'),
            single("second", key="k", priority=-1, delay=LONG),
            single("third", key="k", priority=9),
            single("latest", key="l", slot="T l", priority=2),
            single("unique", slot="T u", hold=60.0, delay=LONG),
            single("member", group="gate", priority=3),
            single("gate", queue="a", gate=True),
            Entry("q", b'\xff\x00\r unreadable\n\n[1, "a", "", {"spaced": 1.10}]', 3),
        ]
    )
    before = contents(source)
    assert import_backlog(driver, exported(source)).messages == 10
    assert contents(driver) == contents(source) == before
    back = MemoryDriver()
    import_backlog(back, exported(driver))
    assert contents(back) == before
    queue = DriverQueue(back)
    queue.change("head", "delete")
    assert "second" in queue.listed("delayed")


@pytest.mark.needs("lifo")
@pytest.mark.parametrize(("lifo", "order"), [(False, "abcde"), (True, "cedba")])
def test_claimed_messages_come_out_ready_and_next(driver, lifo, order):
    source, target = DriverQueue(driver), DriverQueue(MemoryDriver())
    source.limit(lifo=lifo)
    target.limit(lifo=lifo)
    source.put("a", "b", "c")
    source.claim(1)
    source.put_one("d")
    source.put("e")
    import_backlog(target.driver, exported(driver))
    assert "".join(target.drain()) == order


def test_signatures_survive(backend):
    class Signed(Message):
        text: str

    source, handled = App("memory://", secret="hush"), []
    source.send(Signed("caf\u00e9 \u2028 \\"), headers={"a": "b"})
    with closing(backend.app(secret="hush")) as target:

        @target.handler
        def handle(msg: Signed):
            handled.append(msg.text)

        import_backlog(target.driver, exported(source.driver))
        target.consumer().run(until_empty=True)
    assert handled == ["caf\u00e9 \u2028 \\"]


def test_an_interrupted_import_goes_on_without_repeats(driver):
    source, names = MemoryDriver(), [f'[1,"{n}","",{n}]' for n in range(2500)]
    source.put([run(*names)])

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_backlog(driver, exported(source), storing=interrupt)
    result = import_backlog(driver, exported(source))
    assert (result.skipped, result.messages) == (2000, 500)
    assert sorted(DriverQueue(driver).listed("ready")) == sorted(names)


def test_a_gate_is_not_exported_without_its_members():
    source = MemoryDriver()
    source.put([single("member", group="gate"), single("gate", queue="a", gate=True)])
    with pytest.raises(UsageError, match="would run early"):
        exported(source, ["a"])
    heading, member, gate = exported(source, ["a", "q"]).readlines()
    with pytest.raises(UsageError, match=r"Line 3 .* must be last"):
        import_backlog(MemoryDriver(), io.BytesIO(heading + gate + member))


def test_a_backend_without_keys_refuses_before_any_work(cleanup):
    source, target = MemoryDriver(), App(cleanup.enter_context(BeanstalkdServer()).url).driver
    cleanup.callback(target.close)
    source.put([run(*map(str, range(2500))), single("last", key="k")])
    with pytest.raises(Unsupported, match="ordered_by"):
        import_backlog(target, exported(source))
    assert target.stats() == {}


def test_an_export_says_if_its_queue_changed_meanwhile():
    queue = DriverQueue(MemoryDriver())
    queue.put("a")
    assert export(queue.driver, None, len).disturbed == []
    assert export(queue.driver, None, len, lambda *_: queue.claim()).disturbed == ["q"]
