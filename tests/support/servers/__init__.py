"""Real servers, each on a free loopback port with a temporary folder of its own."""

from tests.support.servers.base import HOST, MissingProgram, Server, find_program, free_port
from tests.support.servers.beanstalkd import BeanstalkdServer
from tests.support.servers.postgres import PgBouncer, PostgresServer
from tests.support.servers.redis import RedisServer

__all__ = [
    "HOST",
    "BeanstalkdServer",
    "MissingProgram",
    "PgBouncer",
    "PostgresServer",
    "RedisServer",
    "Server",
    "find_program",
    "free_port",
]
