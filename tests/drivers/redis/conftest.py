"""Fixtures for the tests that only concern Redis."""

from contextlib import closing

import pytest
import redis

from tests.support.servers import RedisServer
from workline.drivers.redis import open_driver


@pytest.fixture
def start(cleanup):
    """`start(*config, **options)` gives a running server, with a plain client as its `admin`."""

    def start(*config, **options):
        server = cleanup.enter_context(RedisServer(*config, **options))
        server.admin = cleanup.enter_context(redis.Redis.from_url(server.url))
        return server

    return start


@pytest.fixture
def connect(cleanup):
    """`connect(url)` gives a driver on the namespace "shop"."""
    return lambda url: cleanup.enter_context(closing(open_driver(url, "shop")))


@pytest.fixture
def impatient(monkeypatch):
    """Give up on a silent server sooner."""
    monkeypatch.setattr("workline.drivers.redis.server.PATIENCE", 1.0)
