import psycopg
import pytest

from tests.support.kinds.postgres import KINDS
from tests.support.servers import PostgresServer


@pytest.fixture
def backend(common_server, tmp_path):
    """A fresh namespace on the common server."""
    return KINDS[0].backend(tmp_path, common_server(PostgresServer))


@pytest.fixture
def connect(backend, cleanup):
    """`connect(url=None, **options)` gives an application's connection, closed after the test."""

    def connect(url=None, **options):
        connection = psycopg.connect(url or backend.url, **options)
        cleanup.callback(connection.close)
        return connection

    return connect


@pytest.fixture
def admin(connect):
    """A superuser's connection, with no transaction."""
    return connect(autocommit=True)


@pytest.fixture
def schema(backend):
    """The schema of `backend`."""
    return f"_workline_{backend.namespace}"


@pytest.fixture
def open_on(backend, cleanup):
    """`open_on(url, namespace=)` gives a driver that is closed after the test."""
    from workline.drivers import open_driver

    def open_on(url, namespace=backend.namespace):
        driver = open_driver(url, namespace)
        cleanup.callback(driver.close)
        return driver

    return open_on
