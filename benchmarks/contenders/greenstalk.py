"""The usual loop on beanstalkd, with greenstalk, which sends one command at a time."""

import json

from greenstalk import Client

from benchmarks.meter import JOB, handled

client = Client(JOB.address)


def send(order_id: int, email: str) -> None:
    client.put(json.dumps({"order_id": order_id, "email": email}))


def work() -> None:
    while job := client.reserve():
        handled(json.loads(job.body)["order_id"])
        client.delete(job)
