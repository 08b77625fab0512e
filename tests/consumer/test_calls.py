"""What surrounds one call of a handler."""

import os
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.apps import Job, counts, drain, numbers, record
from workline import App


def test_middleware_that_swallows_an_error_loses_none_of_a_batch():
    app, handled = App("memory://"), []

    @app.middleware
    def forgiving(msg, ctx):
        with suppress(KeyError):
            yield

    @app.handler(batch=10)
    def handle(msgs: list[Job]):
        for msg in msgs:
            handled.append({0: 0, 2: 2, 3: 3}[msg.n])

    app.send_many(map(Job, range(4)))
    drain(app)
    assert (set(handled), counts(app)) == ({0, 2, 3}, {})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_a_handler_forks_may_exit():
    app, codes = App("memory://"), []

    def fork(msg, ctx):
        if not (pid := os.fork()):
            sys.exit(msg.n)
        codes.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))

    seen = record(app, then=fork)
    app.send_many(map(Job, range(3)))
    drain(app)
    assert (numbers(seen), codes, counts(app)) == ([0, 1, 2], [0, 1, 2], {})


def test_a_follow_up_for_a_time_is_not_put_off_by_the_rest_of_its_handler():
    app = App("memory://")

    def send_early(msg, ctx):
        ctx.send(Job(2), queue="next", at=datetime.now(UTC) + timedelta(seconds=0.3))
        time.sleep(0.35)

    record(app, then=send_early)
    app.send(Job(1))
    app.consumer().once()
    assert counts(app, "next") == {"ready": 1}
