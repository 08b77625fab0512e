"""A fork made while the application has its own connection open, which it closes later."""

import os
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

START = """
import os, sqlite3, sys
from workline import App, Message, WorklineError

app = App("sqlite:///shop.db")
queue = app.queue("out")
queue.put("parent")
db = sqlite3.connect("shop.db")
db.execute("CREATE TABLE orders (id)")
"""

FORKED = """
class Note(Message, queue="out"):
    text: str

def send(text):
    if sys.argv[2] == "alone":
        return queue.put({"text": text})
    with sqlite3.connect("shop.db") as own:
        app.send(Note(text), connection=own)

(closed, say_closed), (ready, say_ready) = os.pipe(), os.pipe()
if not (child := os.fork()):
    if sys.argv[1] == "early":
        send("before")
    os.write(say_ready, b"!")
    os.read(closed, 1)
    try:
        send("after")
    except WorklineError as error:
        print(error)
    os._exit(0)
os.read(ready, 1)
db.close()
os.write(say_closed, b"!")
os.waitpid(child, 0)
print([item.value["text"] for item in queue.claim(10)[1:]])
"""

IMPORTED_LATE = """
import os, sqlite3

db = sqlite3.connect("shop.db")
db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE orders (id)")
(closed, say_closed), (ready, say_ready) = os.pipe(), os.pipe()
child = os.fork()
from workline import App

queue = App("sqlite:///shop.db").queue("out")
if not child:
    queue.put("before")
    os.write(say_ready, b"!")
    os.read(closed, 1)
    queue.put("after")
    os._exit(0)
os.read(ready, 1)
db.close()
os.write(say_closed, b"!")
os.waitpid(child, 0)
print(queue.take(10))
"""

ISOLATED = """
import threading

own = sqlite3.connect("own.db")
own.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (n)")

class Job(Message, keep_result=60):
    n: int

@app.handler(isolate=True)
def handle(msg: Job):
    queue.put(msg.n)
    with sqlite3.connect("own.db") as notes:
        notes.execute("INSERT INTO notes VALUES (?)", [msg.n])

consumer = app.consumer()
thread = threading.Thread(target=consumer.run, kwargs={"max_messages": 2}, daemon=True)
first = app.send(Job(1))
thread.start()
app.result(first, wait=30)
db.close(), own.close(), app.close()
app.send(Job(2))
thread.join()
print(queue.take(10), sqlite3.connect("own.db").execute("SELECT n FROM notes").fetchall())
"""


@pytest.fixture
def run(spawn):
    def run(script, *arguments):
        program = spawn(sys.executable, "-uc", START + script, *arguments)
        assert program.wait() == 0
        return program.output.splitlines()

    return run


@pytest.mark.parametrize("way", ["alone", "in a transaction"])
def test_a_child_that_has_connected_goes_on_sending(run, way):
    assert run(FORKED, "early", way) == ["['before', 'after']"]


@pytest.mark.parametrize("way", ["alone", "in a transaction"])
def test_a_child_that_connects_too_late_is_refused(run, way):
    refusal, stored = run(FORKED, "late", way)
    assert ("Close that before the fork" in refusal, stored) == (True, "[]")


def test_a_child_may_be_the_first_to_import_workline(spawn):
    program = spawn(sys.executable, "-c", IMPORTED_LATE)
    assert (program.wait(), program.output) == (0, "['before', 'after']\n")


def test_isolated_calls_lose_no_write_to_any_database(run):
    assert run(ISOLATED) == ["['parent', 1, 2] [(1,), (2,)]"]
