"""Fixtures for all tests.

A test that takes `backend`, `driver` or `app` runs once on each kind of backend. Taking
`shared_backend` or `private_backend`, alone or beside those, narrows the kinds, and so does
`@pytest.mark.needs("ordered_by", ...)`.
"""

import os
from contextlib import ExitStack, closing
from functools import cache

import pytest

from tests.support.kinds import KINDS
from tests.support.processes import Process
from tests.support.proxy import Proxy
from tests.support.servers import MissingProgram


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "needs(*features): leave out the backends whose driver refuses one of these"
    )


def pytest_generate_tests(metafunc):
    if "backend_kind" not in metafunc.fixturenames:
        return
    features = [name for mark in metafunc.definition.iter_markers("needs") for name in mark.args]
    kinds = [
        kind
        for kind in KINDS
        if kind.runs(metafunc.definition)
        and (kind.shared or "shared_backend" not in metafunc.fixturenames)
        and ((kind.server and kind.private) or "private_backend" not in metafunc.fixturenames)
        and (not features or kind.supports(*features))
    ]
    metafunc.parametrize("backend_kind", kinds, ids=lambda kind: kind.name)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """Skip a test whose server isn't installed, except in CI, where it must not go unnoticed."""
    try:
        return (yield)
    except MissingProgram as missing:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(missing))


pytest_runtest_call = pytest_runtest_setup


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings():
    """Keep a developer's own WORKLINE_URL, and so their real queues, away from the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WORKLINE_")]:
            patch.delenv(name)
        yield


@pytest.fixture
def cleanup():
    """An `ExitStack` that ends with the test: `cleanup.enter_context(RedisServer(tls=True))`."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def common_server():
    """`common_server(RedisServer)` is one server for the whole run. Leave it running as it is."""
    with ExitStack() as stack:
        yield cache(lambda server: stack.enter_context(server()))


@pytest.fixture
def backend(backend_kind, request, tmp_path, common_server):
    """A `Backend`: a URL and a fresh namespace."""
    if not backend_kind.server:
        yield backend_kind.backend(tmp_path)
    elif "private_backend" in request.fixturenames:
        with backend_kind.server(durable=True) as server:
            yield backend_kind.backend(tmp_path, server)
    else:
        yield backend_kind.backend(tmp_path, common_server(backend_kind.server))


@pytest.fixture
def shared_backend(backend):
    """`backend`, on the kinds that other processes can reach."""
    return backend


@pytest.fixture
def private_backend(backend):
    """`backend`, on the kinds with a `server`: a durable one of its own, to kill or freeze."""
    return backend


@pytest.fixture
def proxy(private_backend):
    """A `Proxy` in front of the server of `private_backend`."""
    with Proxy(private_backend.server) as proxy:
        yield proxy


@pytest.fixture
def driver(backend):
    """A driver on `backend`."""
    with closing(backend.driver()) as driver:
        yield driver


@pytest.fixture
def app(backend):
    """An `App` on `backend`."""
    app = backend.app()
    yield app
    app.driver.close()


@pytest.fixture
def spawn(tmp_path):
    """`spawn(*command, env=)` starts a `Process` in `tmp_path`, and kills it after the test."""
    with ExitStack() as stack:
        yield lambda *command, **options: stack.enter_context(
            Process(*command, **{"cwd": tmp_path, **options})
        )
