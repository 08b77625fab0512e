"""What Sentry's own SDK reports from a real worker, to a server on this machine."""

import gzip
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SHOP = """
import logging, os, time
import sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration
from workline import App, Message

sentry_sdk.init(
    integrations=[LoggingIntegration(event_level=logging.ERROR)], auto_enabling_integrations=False
)
app = App()

def misbehave(how):
    if how == "crash":
        os._exit(7)
    time.sleep(60) if how == "hang" else 1 / 0

class Apart(Message):
    how: str

class Plain(Message):
    how: str

@app.handler(max_attempts=1, timeout=0.5, isolate=True)
def apart(msg: Apart):
    misbehave(msg.how)

@app.handler(max_attempts=1, timeout=0.5)
def plain(msg: Plain):
    misbehave(msg.how)

if __name__ == "__main__":
    for cls in (Plain, Apart):
        app.send_many(map(cls, ["crash", "hang"]))
    app.send_many([Apart("raise"), Plain("raise")])
"""


def test_errors_timeouts_and_crashes_arrive(spawn, tmp_path, cleanup):
    events = []

    class Sentry(BaseHTTPRequestHandler):
        def do_POST(self):
            body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
            events.extend(json.loads(line) for line in body.splitlines() if b'"logentry"' in line)
            time.sleep(0.1)  # A slow server leaves the last events unsent when the worker ends.
            self.send_response(200)
            self.end_headers()

    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Sentry))
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    cleanup.callback(server.shutdown)
    env = {"SENTRY_DSN": f"http://key@127.0.0.1:{server.server_port}/1", "no_proxy": "127.0.0.1"}
    (tmp_path / "shop.py").write_text(SHOP)
    for command in (["shop.py"], ["-m", "workline", "worker", "shop:app", "--until-empty"]):
        process = spawn(sys.executable, *command, env=env)
        assert process.wait(60) == 0, process.output

    def told(name):
        return [each for each in events if each["extra"].get("message_type") == name]

    for name in ("Plain", "Apart"):
        texts = json.dumps([[each["logentry"], each.get("exception")] for each in told(name)])
        for sign in ("ZeroDivisionError", "timed out", "crashed its process 3 times", "misbehave"):
            assert sign in texts, (name, sign)
    [raised] = [each["exception"]["values"][0] for each in told("Plain") if "exception" in each]
    assert raised["stacktrace"]["frames"][-1]["function"] == "misbehave"
