"""The FastAPI example, under uvicorn and a real worker."""

import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from tests.support.servers.base import free_port
from tests.support.waiting import wait_until


def test_webhooks_arrive_in_order_for_each_customer(spawn, tmp_path, cleanup):
    told, down = [], {"/1"}

    class Customers(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if up := self.path not in down:
                told.append(event["order_id"])
            self.send_response(200 if up else 503)
            self.end_headers()

    customers = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Customers))
    threading.Thread(target=customers.serve_forever, args=[0.05], daemon=True).start()
    cleanup.callback(customers.shutdown)
    shutil.copy(Path(__file__).parents[2] / "examples/fastapi_shop.py", tmp_path)
    port, hooks = free_port(), f"http://127.0.0.1:{customers.server_port}/{{customer}}"
    env = {"WEBHOOK_URL": hooks, "no_proxy": "127.0.0.1"}
    web = spawn(sys.executable, "-m", "uvicorn", "fastapi_shop:api", "--port", port, env=env)
    spawn(sys.executable, "-m", "workline", "worker", "fastapi_shop:app", env=env)
    web.wait_for("Uvicorn running")
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30)
    cleanup.enter_context(client)

    orders = [{"customer": customer, "item": "tea"} for customer in (1, 1, 2)]
    ids = [client.post("/orders", json=order).json()["webhook"] for order in orders]

    def status(index):
        return client.get(f"/webhooks/{ids[index]}").json()

    wait_until(lambda: (status(0)["state"], status(2)["state"]) == ("delayed", "done"))
    assert (told, status(1)["state"]) == ([3], "blocked")
    down.clear()
    wait_until(lambda: status(1)["state"] == "done")
    assert told == [3, 1, 2]
    assert [client.get(f"/webhooks/{id}").status_code for id in ("none", "%00")] == [404, 404]
