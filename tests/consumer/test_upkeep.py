"""Recovery waits after any sign that the backend was away, so that others can renew."""

import time

import pytest

from tests.support.queues import want
from tests.support.waiting import wait_until
from workline.consumer.upkeep import Upkeep
from workline.errors import Unavailable


@pytest.fixture
def upkeep(local):
    """The chores of a consumer that has a claim to recover."""
    local.queue("q").put(1)
    local.driver.exchange("q", [], want(1, lease=0.001))
    wait_until(local.driver.abandoned)
    return Upkeep(local.backend, local.driver, {}, [], None)


def test_an_expired_claim_is_recovered(upkeep):
    assert upkeep.do_chores(time.monotonic()) == {"q"}


def test_but_not_in_a_step_whose_first_calls_were_answered_late(upkeep):
    assert upkeep.do_chores(time.monotonic() - 20) == set()


def test_nor_after_an_outage(upkeep):
    upkeep.failed(Unavailable("down"))
    assert upkeep.do_chores(time.monotonic()) == set()
    upkeep.succeeded(time.monotonic())
    assert upkeep.do_chores(time.monotonic()) == set()
