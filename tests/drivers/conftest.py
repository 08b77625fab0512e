import pytest

from tests.support.queues import DriverQueue


@pytest.fixture
def q(driver):
    """The queue "q" of `driver`."""
    return DriverQueue(driver)


@pytest.fixture
def other(driver):
    """The queue "other" of `driver`."""
    return DriverQueue(driver, "other")
