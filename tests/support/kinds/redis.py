from tests.support.backends import Kind
from tests.support.servers import RedisServer

KINDS = [Kind("redis", "redis://127.0.0.1", RedisServer)]
