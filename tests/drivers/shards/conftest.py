"""Fixtures for queues that are spread over three shards."""

from contextlib import closing

import pytest

from tests.support.backends import Backend, Kind, fresh_namespace
from tests.support.servers.redis_sets import RedisCluster, RedisShards


def spread_over(url):
    return Backend(Kind("spread", url), url, fresh_namespace())


@pytest.fixture(params=["files", "servers", "slots"])
def backend(request, tmp_path, common_server):
    """Three SQLite files, three Redis servers, or three slots of a cluster."""
    if request.param == "files":
        return spread_over(" ".join(f"sqlite:///{tmp_path}/{n}.db" for n in range(3)))
    if request.param == "servers":
        return spread_over(common_server(RedisShards).url)
    return spread_over(common_server(RedisCluster).url + "?shards=3")


@pytest.fixture
def second(backend):
    """Another process's driver."""
    with closing(backend.driver()) as driver:
        yield driver
