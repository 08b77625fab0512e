from tests.support.backends import Kind
from tests.support.servers import PostgresServer

KINDS = [Kind("postgres", "postgresql://127.0.0.1", PostgresServer)]
