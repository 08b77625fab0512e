"""Which lists of shards are one set."""

import re
import sys

import pytest

from tests.support.backends import fresh_namespace
from tests.support.servers.redis_sets import RedisCluster, RedisShards
from workline import App, Message
from workline.errors import BackendError, Unavailable, UsageError


@pytest.fixture
def on(tmp_path, cleanup):
    """`on("ab")` is a queue on the files a and b."""

    def on(letters, **options):
        app = App([f"sqlite:///{tmp_path}/{letter}.db" for letter in letters], **options)
        cleanup.callback(app.close)
        return app.queue("q")

    return on


@pytest.mark.parametrize("letters", ["ab", "abcd", "acb", "abx", "xbc", "dabc"])
def test_another_list_is_refused_and_stamps_nothing(on, letters):
    on("abc").put(1)
    with pytest.raises(BackendError, match="same shards in the same order") as caught:
        on(letters).put(2)
    assert not isinstance(caught.value, Unavailable)
    on("dx").put(3)
    assert on("abc").take(10) == [1]


def test_one_shard_alone_is_refused(on):
    on("ab").put(1)
    with pytest.raises(BackendError, match="one shard of a set"):
        on("b").put(2)
    assert on("ab").take(10) == [1]


def test_a_worker_on_one_shard_alone_handles_nothing(on, tmp_path, spawn):
    on("ab").put_many([1, 2])
    (tmp_path / "lone.py").write_text('import workline\napp = workline.App("sqlite:///a.db")')
    worker = spawn(sys.executable, "-m", "workline", "worker", "lone:app", "-q", "q")
    assert worker.wait() == 1
    assert "one shard of a set" in worker.output
    assert on("ab").stats().ready == 2


def test_shards_of_two_sets_are_refused(on):
    on("ab").put(1)
    on("cd").put(2)
    with pytest.raises(BackendError, match="in another"):
        on("ad").stats()


def test_a_server_with_a_backlog_of_its_own_cannot_join(on):
    on("a").put(1)
    with pytest.raises(BackendError, match="sent to it alone"):
        on("ab").put(2)
    assert on("a").take(10) == [1]


def test_a_shard_that_lost_its_data_is_taken_back():
    with RedisShards() as shards:
        App(shards.url.split()).queue("q").put(1)
        shards.servers[1].admin.flushall()
        queue = App(shards.url.split()).queue("q")
        queue.put_many(range(1000))
        assert queue.stats().ready >= 1000


class Step(Message, queue="q", ordered_by="key"):
    key: int
    n: int


class Done(Message, queue="q"):
    pass


def test_export_and_import_change_the_set_and_keep_every_promise(tmp_path, spawn):
    old, new = ([f"sqlite:///{tmp_path}/{name}.db" for name in names] for names in ("ab", "abc"))
    before, after = App(old), App(new, namespace="wider")
    before.send_group([Step(n % 9, n) for n in range(2500)], then=Done())
    before.queue("values").put_many(range(3000))
    before.queue("values").put("later", delay=3600)
    for urls, *arguments in [
        (old, "export", "--output", "backlog.jsonl"),
        (new, "import", "backlog.jsonl", "--namespace", "wider"),
        (new, "import", "backlog.jsonl", "--namespace", "wider"),
    ]:
        command = spawn(sys.executable, "-m", "workline", *arguments, "--url", " ".join(urls))
        assert command.wait() == 0, command.output
    seen = []

    @after.handler
    def record(msg: Step | Done):
        seen.append(msg)

    after.consumer().run(until_empty=True)
    assert seen.pop() == Done()
    assert sorted(seen, key=lambda m: m.key) == [
        Step(key, n) for key in range(9) for n in range(key, 2500, 9)
    ]
    assert sorted(after.queue("values").take(5000)) == list(range(3000))
    assert after.queue("values").stats().delayed == 1


def test_another_number_of_slots_is_refused(common_server):
    url, namespace = common_server(RedisCluster).url, fresh_namespace()
    App(url + "?shards=3", namespace=namespace).queue("q").put(1)
    for other in (url, url + "?shards=6"):
        with pytest.raises(BackendError, match="1 of 3"):
            App(other, namespace=namespace).queue("q").put(2)


@pytest.mark.parametrize(
    ("urls", "cause"),
    [
        (["redis://:secret@127.0.0.1/1"] * 2, "listed twice"),
        (["redis://127.0.0.1", "memory://"], "one kind"),
        (["redis+cluster://127.0.0.1", "redis+cluster://127.0.0.1:7000"], "?shards=N"),
    ],
)
def test_a_list_that_cannot_be_a_set_is_refused(urls, cause):
    with pytest.raises(UsageError, match=re.escape(cause)) as caught:
        App(urls)
    assert "secret" not in str(caught.value)
