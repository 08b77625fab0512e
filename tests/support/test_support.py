"""The faults that other tests inject must really happen."""

import socket
import sys

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.processes import is_alive
from tests.support.proxy import Proxy
from tests.support.servers import (
    HOST,
    BeanstalkdServer,
    PgBouncer,
    PostgresServer,
    RedisServer,
)


def connect(url, timeout=30):
    return redis.Redis.from_url(url, socket_timeout=timeout, retry=Retry(NoBackoff(), 0))


@pytest.mark.parametrize("make", [RedisServer, PostgresServer, BeanstalkdServer])
def test_a_server_comes_back_on_its_port(make):
    with make(durable=True) as server:
        server.freeze()
        server.kill()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((HOST, server.port))
        server.start()
        server.restart()
        socket.create_connection((HOST, server.port)).close()
    assert not server.folder.exists()


def test_pgbouncer_starts(common_server):
    with PgBouncer(common_server(PostgresServer)) as pool:
        assert pool.process.running


@pytest.mark.parametrize("option", ["tls", "unix"])
def test_durable_redis_survives_a_kill(option):
    with RedisServer(durable=True, **{option: True}) as server:
        connect(server.url).set("kept", "yes")
        server.kill()
        server.start()
        assert connect(server.url).get("kept") == b"yes"


def test_the_proxy_loses_what_it_is_told_to(common_server):
    with Proxy(common_server(RedisServer)) as proxy:
        client = connect(proxy.url)
        for drop in (proxy.drop_request, proxy.drop_reply):
            drop(b"INCR")
            with pytest.raises(redis.ConnectionError):
                client.incr("through-proxy")
        assert (client.get("through-proxy"), proxy.dropped) == (b"1", 2)
        proxy.go_silent()
        with pytest.raises(redis.TimeoutError):
            connect(proxy.url, timeout=0.1).ping()
        proxy.heal()
        assert client.ping()


def test_closing_a_process_ends_its_orphans(spawn):
    script = "import os, time; os.fork() or print('forked'); time.sleep(100)"
    process = spawn(sys.executable, "-c", script)
    process.wait_for("forked")
    [child] = process.children()
    process.popen.kill()
    process.wait()
    assert is_alive(child)
    process.close()
    assert not is_alive(child)
