"""Producers that aren't Python, as docs/other-languages.md describes them."""

import re
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from tests.support.backends import fresh_namespace
from tests.support.servers import PostgresServer, RedisServer, find_program
from workline import App, Message

PAGE = (Path(__file__).parent.parent / "docs/other-languages.md").read_text()


class SendReceipt(Message, queue="email"):
    order_id: int
    email: str


def example(language):
    return re.search(rf"```{language}\n(.*?)\n```", PAGE, re.DOTALL)[1]


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout


def handled(app):
    seen = []

    @app.handler
    def record(msg: SendReceipt):
        seen.append(msg)

    app.consumer().run(until_empty=True)
    return seen


def test_redis_cli_sends_with_the_printed_script_and_may_repeat_the_call(common_server):
    url, namespace = common_server(RedisServer).url, fresh_namespace()
    script = run(sys.executable, "-m", "workline", "schema", "--redis")
    arguments = ["cli", str(time.time_ns() // 1000), "0", "email", "\n" + example("json")]
    client = find_program("redis-cli", "valkey-cli")
    for _ in range(2):
        run(client, "-u", url, "EVAL", script, "1", f"{namespace}:", *arguments)
    with closing(App(url, namespace=namespace)) as app:
        assert handled(app) == [SendReceipt(1042, "kim@example.com")]


def test_psql_sends_with_the_documented_statement(common_server):
    url, namespace = common_server(PostgresServer).url, fresh_namespace()
    with closing(App(url, namespace=namespace)) as app:
        app.queue("email").stats()
        statement = example("sql").replace("_workline", f"_workline_{namespace}")
        run(find_program("psql"), url, "-X", "-c", statement)
        assert handled(app) == [SendReceipt(1042, "kim@example.com")]
