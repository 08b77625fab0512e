"""Building an app, sharing it between processes, and what it says about bad input."""

import logging
import os
import sys
import tempfile
import traceback

import pytest

from tests.support.apps import Job, counts, drain, numbers, raising, record
from tests.support.servers import HOST, RedisServer
from tests.support.servers.base import free_port
from workline import App, BackendError, Message, NotConfirmed, UsageError, WorklineError

PRELUDE = """
import os, sys
from workline import App, Message, WorklineError
class Job(Message):
    n: int
"""
posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork, users or resource limits")


@pytest.fixture
def python(spawn):
    """Run a script to its end, and return what it wrote."""

    def run(script, code=0, **options):
        process = spawn(sys.executable, "-c", PRELUDE + script, **options)
        assert process.wait() == code, process
        return process.output

    return run


def refusal(kind, call):
    """The one line that a call raises. Nothing chained to it may show the password either."""
    with pytest.raises(kind) as caught:
        call()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value, limit=0))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_importing_workline_leaves_out_heavy_modules(python):
    heavy = {"asyncio", "cronsim", "psutil", "psycopg", "pydantic", "redis", "rich", "typer"}
    assert not heavy & set(python("App().send(Job(1)); print(*sys.modules)").split())


def test_building_an_app_opens_no_file_and_no_connection(shared_backend, python, tmp_path):
    script = """
def watch(event, arguments):
    if event in ("socket.connect", "sqlite3.connect"):
        print(event)
sys.addaudithook(watch)
app = App()
app.queue("email")
@app.handler
def handle(msg: Job): ...
repr(app), app.consumer(), app.close()
"""
    assert python(script, env=shared_backend.env) == ""
    assert not list(tmp_path.iterdir())


def test_the_url_comes_from_the_argument_then_the_environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert App().driver.location == f"sqlite:///{tmp_path.resolve()}/workline.db"
    monkeypatch.setenv("WORKLINE_URL", " memory://\r\n")
    assert App().driver.location == "memory://"
    assert App("sqlite:///mine.db").driver.location.endswith("/mine.db")


def test_namespaces_keep_apps_apart(shared_backend, app):
    other = App(shared_backend.url, namespace=f"{shared_backend.namespace}x")
    app.send(Job(1))
    assert (counts(app), counts(other)) == ({"ready": 1}, {})
    other.close()


def test_a_closed_app_can_be_used_again(app):
    app.send(Job(1))
    app.close()
    app.send(Job(2))
    assert counts(app) == {"ready": 2}


def test_only_a_consumer_imports_the_included_modules(python, tmp_path):
    (tmp_path / "tasks.py").write_text("print('imported')")
    output = python("app = App(include=['tasks']); app.send(Job(1)); print('sent'); app.consumer()")
    assert output.split() == ["sent", "imported"]


def test_what_send_confirmed_survives_the_senders_death(shared_backend, app, python):
    python("App().send_many(map(Job, range(50))); os._exit(9)", 9, env=shared_backend.env)
    assert counts(app) == {"ready": 50}


@posix
def test_both_sides_of_a_fork_use_one_app(shared_backend, app, python):
    script = """
import asyncio
app = App()
app.send(Job(0))
asyncio.run(app.asend(Job(1)))
child = os.fork()
first = 100 if child else 200
for n in range(first, first + 20):
    app.send(Job(n)) if n % 2 else asyncio.run(app.asend(Job(n)))
if child:
    assert os.waitpid(child, 0)[1] == 0
    app.send(Job(2))
"""
    python(script, env=shared_backend.env)
    seen = record(app)
    drain(app)
    assert sorted(numbers(seen)) == [0, 1, 2, *range(100, 120), *range(200, 220)]


@posix
def test_sixteen_processes_start_on_one_new_sqlite_file(python, tmp_path):
    script = """
gate, opener = os.pipe()
for n in range(16):
    if not os.fork():
        os.close(opener)
        os.read(gate, 1)
        app = App()
        app.send(Job(n))
        app.queue("other").put(n)
        assert len(app.queue("other").take(1)) == 1
        sys.exit()
os.close(opener)
sys.exit(any([os.wait()[1] for _ in range(16)]))
"""
    assert python(script) == ""
    assert counts(App(f"sqlite:///{tmp_path}/workline.db")) == {"ready": 16}


@pytest.mark.parametrize("url", ["amqp://kim:hunter2@localhost", "kim:hunter2@localhost", ""])
def test_an_unknown_scheme_lists_the_known_ones(url):
    assert "Use one of memory://, sqlite://" in refusal(UsageError, lambda: App(url))


def test_a_missing_extra_says_what_to_install(python):
    script = """
sys.modules["redis"] = None
try:
    App("redis://127.0.0.1:1")
except WorklineError as error:
    print(error)
"""
    [line] = python(script).splitlines()
    assert "workline[redis]" in line


def test_a_wrong_password_is_named_and_not_shown():
    with RedisServer("requirepass right") as server:
        app = App(f"redis://:hunter2@{HOST}:{server.port}")
        assert "password" in refusal(BackendError, lambda: app.send(Job(1)))


def test_a_dead_server_is_named_and_the_send_is_not_confirmed():
    app = App(f"redis://:hunter2@{HOST}:{(port := free_port())}")
    line = refusal(NotConfirmed, lambda: app.send(Job(1)))
    assert "not confirmed" in line
    assert f"{HOST}:{port}" in line


def test_a_file_that_is_not_a_database_is_left_as_it_is(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("Dear diary,\n" * 100)
    line = refusal(BackendError, lambda: App(f"sqlite:///{notes}").send(Job(1)))
    assert "notes.txt is not an SQLite database" in line
    assert notes.read_text() == "Dear diary,\n" * 100
    assert list(tmp_path.iterdir()) == [notes]


def test_a_missing_folder_is_named(tmp_path):
    app = App(f"sqlite:///{tmp_path}/nowhere/queue.db")
    assert "nowhere does not exist" in refusal(BackendError, lambda: app.send(Job(1)))


@posix
def test_a_read_only_folder_is_named(python):
    script = """
app = App(os.environ["TARGET"])
App().send(Job(0))  # Another user may not be able to read what this imports.
if os.geteuid() == 0:
    os.setuid(65534)
try:
    app.send(Job(1))
except WorklineError as error:
    print(error)
"""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o555)
        [line] = python(script, env={"TARGET": f"sqlite:///{folder}/queue.db"}).splitlines()
    assert "queue.db" in line
    assert "writable" in line


@posix
def test_a_full_disk_is_named_and_loses_nothing_that_was_confirmed(python):
    script = """
from resource import RLIMIT_FSIZE, getrlimit, setrlimit
queue, stored, before = App().queue("q"), 0, getrlimit(RLIMIT_FSIZE)
setrlimit(RLIMIT_FSIZE, (500_000, before[1]))
try:
    while stored < 100:
        queue.put("x" * 20_000)
        stored += 1
except WorklineError as error:
    print(error)
setrlimit(RLIMIT_FSIZE, before)
queue.put("after")
assert stored and queue.take(1000) == ["x" * 20_000] * stored + ["after"]
"""
    [line] = python(script).splitlines()
    assert "not confirmed" in line
    assert "full" in line


@pytest.mark.parametrize("name", ["", "a b", "a/b", "a:b", "-a", "é", "a\n", "a" * 101, None, 7])
def test_a_bad_queue_name_is_refused_wherever_it_is_given(name):
    app = App("memory://")
    for call in (lambda: app.queue(name), lambda: app.consumer([name])):
        assert "not a valid queue name" in refusal(UsageError, call)


@pytest.mark.parametrize(
    "options", [{"url": 7}, {"url": []}, {"lease": 0}, {"lease": "15"}, {"namespace": "a b"}]
)
def test_a_bad_setting_is_refused(options):
    refusal(WorklineError, lambda: App(**{"url": "memory://", **options}))


@pytest.mark.parametrize("scheme", ["redis", "rediss"])
def test_no_repr_shows_a_password_or_a_secret(scheme):
    app = App(f"{scheme}://kim:hunter2@{HOST}:{free_port()}/0", secret="hunter2")
    things = [app, app.driver, app.queue("q"), app.consumer("q"), vars(app), vars(app.backend)]
    assert HOST in repr(app)
    assert "hunter2" not in repr(things)


def test_log_lines_name_a_messages_type_and_id_but_not_its_fields(caplog):
    class Login(Message):
        password: str

    caplog.set_level(logging.DEBUG, "workline")
    app, other = App("memory://"), type(Message)("Login", (Message,), {})
    record(app, Login, raising(OSError("down")), max_attempts=2, backoff=0)
    ids = [app.send(Login("hunter2")), app.send(Login("hunter2"), expires_in=0), app.send(other())]
    drain(app)
    assert all(f"Login {id}" in caplog.text for id in ids)
    assert "hunter2" not in caplog.text
