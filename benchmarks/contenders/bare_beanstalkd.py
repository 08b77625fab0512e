"""The ceiling on beanstalkd: pipelined commands on one socket."""

import socket

from benchmarks.contenders.bare import encode_all, handle_all
from benchmarks.job import BATCH, Order
from benchmarks.meter import JOB

connection = socket.create_connection(JOB.address)
connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
replies = connection.makefile("rb")


def call_all(commands: list[bytes], success: bytes) -> None:
    connection.sendall(b"".join(commands))
    for _ in commands:
        if not (reply := replies.readline()).startswith(success):
            raise RuntimeError(f"beanstalkd answered {reply!r}")


def send_many(orders: list[Order]) -> None:
    puts = [b"put 0 0 60 %d\r\n%b\r\n" % (len(body), body) for body in encode_all(orders)]
    call_all(puts, b"INSERTED")


def claim() -> dict[bytes, bytes]:
    connection.sendall(b"reserve-with-timeout 0\r\n" * BATCH)
    jobs = {}
    for _ in range(BATCH):
        if (reply := replies.readline()).startswith(b"RESERVED"):
            _, job_id, size = reply.split()
            jobs[job_id] = replies.read(int(size) + 2)
    return jobs


def work() -> None:
    while jobs := claim():
        handle_all(jobs.values())
        call_all([b"delete %b\r\n" % job_id for job_id in jobs], b"DELETED")
