import pytest

from tests.support.queues import LONG, DriverQueue


@pytest.fixture
def q(driver):
    """The queue "q" of `driver`."""
    return DriverQueue(driver)


@pytest.fixture
def other(driver):
    """The queue "other" of `driver`."""
    return DriverQueue(driver, "other")


@pytest.fixture
def expired_claims_stay(monkeypatch):
    """Keep the beanstalkd driver from giving up an expired claim by itself, however slow a test."""
    monkeypatch.setattr("workline.drivers.beanstalkd.holder.GRACE", LONG)
