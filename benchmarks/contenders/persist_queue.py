"""persist-queue on SQLite, with acks. It has no worker, so this is the loop its users write."""

from pathlib import Path

from persistqueue import SQLiteAckQueue

from benchmarks.meter import JOB, handled

queue = SQLiteAckQueue(str(Path(JOB.path).parent))


def send(order_id: int, email: str) -> None:
    queue.put({"order_id": order_id, "email": email})


def work() -> None:
    while item := queue.get(raw=True):
        handled(item["data"]["order_id"])
        queue.ack(id=item["pqid"])
