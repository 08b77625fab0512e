"""A server of the test's own with beanstalkd's default settings, and an independent client."""

from contextlib import closing

import greenstalk
import pytest

from tests.support.servers import BeanstalkdServer
from tests.support.servers.base import HOST
from workline import App


@pytest.fixture
def server():
    with BeanstalkdServer("-z", 65535) as server:
        yield server


@pytest.fixture
def client(server):
    """greenstalk, on the tube "default", with bodies as bytes."""
    with closing(greenstalk.Client((HOST, server.port), encoding=None)) as client:
        yield client


@pytest.fixture
def new_app(server, cleanup):
    """`new_app(query, **options)` gives an `App` with connections of its own."""

    def make(query="", **options):
        app = App(server.url + query, **options)
        cleanup.callback(app.driver.close)
        return app

    return make


@pytest.fixture
def app(new_app):
    return new_app()


@pytest.fixture
def queue(app, cleanup):
    return cleanup.enter_context(closing(app.queue("default")))
