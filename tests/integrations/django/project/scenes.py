"""What the tests run inside the project, each in a process of its own."""

import asyncio
import json
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import django
import pytest
from django.core.management import call_command
from django.db import connection, connections, transaction
from django.utils import timezone
from shop.messages import Write, WriteApart, WriteAsync

from workline import InvalidMessage, Message, Unsupported


def manage(*words):
    command = [sys.executable, "manage.py", *words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def work(*options):
    manage("workline", "worker", "--until-empty", *options)


def transactions():
    with suppress(KeyError), transaction.atomic():
        app.send(Write("undone"), connection=connection)
        raise KeyError
    with transaction.atomic():
        Line.objects.create(text="order")
        app.send(Write("kept"), connection=connections["default"])
        with suppress(KeyError), transaction.atomic():
            app.send(Write("undone within"), connection=connection)
            raise KeyError
    asyncio.run(app.asend(WriteAsync("async"), connection=connection))
    app.send(WriteApart("apart"), connection=connection)
    assert len(json.loads(manage("workline", "list", "default", "--json"))) == 3
    work()
    assert sorted(lines()) == ["apart", "async", "kept", "order"]


def forks_beside_queries():
    app.send_many([cls("x") for _ in range(40) for cls in (WriteApart, WriteAsync, WriteAsync)])
    work()
    assert len(lines()) == 120


def on_commit():
    with pytest.raises(Unsupported, match="connection="):
        app.send(Write("refused"), connection=connection)
    with suppress(KeyError), transaction.atomic():
        send_on_commit(Write("undone"))
        raise KeyError
    with transaction.atomic():
        send_on_commit(Write("kept"))
        with pytest.raises(InvalidMessage):
            send_on_commit(Write(1))
        assert app.queue("default").stats().ready == 0
    assert "kept" in manage("workline", "list", "default", "--json")
    work("--start-method", "spawn")
    assert lines() == ["kept"]


def stale_connections():
    for cls in (Write, WriteAsync):
        app.send_many([cls("break"), cls("after")])
    work("--concurrency", "1")
    assert (lines(), app.queue("default").stats().failed) == (["after", "after"], 2)
    app.send_many([Write("pid"), Write("pid"), WriteApart("pid"), Write("last")])
    work()
    first, second, child, last = lines()[2:]
    assert (first == second, first == child, last) == (True, False, "last")


def own_tests():
    manage("test", "--noinput")
    manage("test", "shop.tests.WithNoDatabase")
    assert app.queue("default").stats().sent == 0


def mail_in_memory():
    import django.test  # noqa: F401 - as some libraries do, outside tests
    from django.core import mail

    mail.send_mail("Hello", "", "shop@example.com", ["kim@example.com"])
    connection.close()
    with transaction.atomic():
        app.send(Write("real"), connection=connection)
    manage("workline", "send", "default", '{"text": "by hand"}', "--type", "Write")
    work()
    assert (len(mail.outbox), lines()) == (1, ["real", "by hand"])


def tasks():
    from django.tasks.signals import task_enqueued
    from shop.tasks import add, greet

    enqueued = []
    task_enqueued.connect(lambda task_result, **_: enqueued.append(task_result.id), weak=False)
    with suppress(KeyError), transaction.atomic():
        add.enqueue(0, 0)
        raise KeyError
    low, high = add.enqueue(1, b=2), add.using(priority=9).enqueue(2, 2)
    rare = asyncio.run(greet.using(queue_name="rare").aenqueue("kim"))
    later = add.using(run_after=timezone.now() + timedelta(hours=1)).enqueue(3, 3)
    assert enqueued[1:] == [low.id, high.id, rare.id, later.id]
    assert add.get_result(low.id).status == "READY"
    work()
    assert [line for line in lines() if "add" in line] == ["add 2", "add 1"]
    low.refresh()
    assert (low.status, low.return_value, low.attempts) == ("SUCCESSFUL", {"sum": 3}, 1)
    assert low.enqueued_at < low.started_at <= low.last_attempted_at < low.finished_at
    again = add.get_result(high.id)
    assert (again.args, again.kwargs, again.task.priority) == ([2, 2], {}, 9)
    assert asyncio.run(greet.aget_result(rare.id)).return_value == ["kim", 1, rare.id]
    assert add.get_result(later.id).task.run_after == later.task.run_after
    signals = Path("signals").read_text().splitlines()
    assert [s for s in signals if "greet" in s] == [
        "started greet RUNNING",
        "finished greet SUCCESSFUL",
    ]


def failing_tasks():
    from django.tasks.exceptions import TaskResultDoesNotExist
    from shop.tasks import add, crash, fail, flaky

    class Intruder(Message, name="os.getcwd"): ...

    results = failed, retried, crashed = fail.enqueue(), flaky.enqueue(), crash.enqueue()
    intruder = app.send(Intruder())
    work()
    for result in results:
        result.refresh()
    assert [result.status for result in results] == ["FAILED", "SUCCESSFUL", "FAILED"]
    assert [error.exception_class for error in failed.errors] == [LookupError]
    assert "no such order" in failed.errors[0].traceback and failed.finished_at
    assert (retried.attempts, retried.errors[0].exception_class) == (2, ZeroDivisionError)
    assert issubclass(crashed.errors[0].exception_class, Exception)
    finished = [s for s in Path("signals").read_text().splitlines() if "finished" in s]
    assert sorted(finished) == ["finished fail FAILED", "finished flaky SUCCESSFUL"]
    assert "no handler" in app.status(intruder).error
    for id in (intruder, "unknown", ""):
        with pytest.raises(TaskResultDoesNotExist):
            add.get_result(id)
    with pytest.raises(TypeError):
        add.enqueue(timezone.now(), 1)
    app.queue("default").retry_failed()
    failed.refresh()
    assert (failed.status, failed.finished_at) == ("READY", None)


if __name__ == "__main__":
    django.setup()
    from shop.models import Line, lines

    from workline.integrations.django import app, send_on_commit

    call_command("migrate", run_syncdb=True, verbosity=0)
    globals()[sys.argv[1]]()
