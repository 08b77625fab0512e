"""A dashboard over ASGI, on each backend as `each_site` or on SQLite alone as `site`."""

from contextlib import closing

import pytest

from tests.dashboard.visiting import Visitor
from workline import App
from workline.dashboard import Dashboard


@pytest.fixture
def shop(tmp_path):
    with closing(App(f"sqlite:///{tmp_path}/shop.db")) as app:
        app.queue("email").put("hello")
        yield app


@pytest.fixture
def site(shop):
    return Visitor(Dashboard(shop, local=True))


@pytest.fixture
def each_site(app):
    return Visitor(Dashboard(app, local=True))
