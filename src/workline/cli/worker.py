"""`workline worker`."""

import os
import re
import signal
from enum import StrEnum
from typing import Annotated
from urllib.parse import urlsplit

import typer
from typer import Option

from workline import logs, units
from workline.cli.options import Target
from workline.cli.output import complain
from workline.errors import UsageError
from workline.loading import load_app
from workline.logs import LogFormat


class StartMethod(StrEnum):
    """How worker processes are made."""

    FORK = "fork"
    SPAWN = "spawn"


def worker(
    target: Target,
    queue: Annotated[
        list[str] | None,
        Option(
            "--queue", "-q", help="A queue to consume; repeat it for more. Default: all handled."
        ),
    ] = None,
    workers: Annotated[
        str, Option(metavar="N|MIN:MAX", help="How many processes, or a range to scale within.")
    ] = "1",
    retire_after: Annotated[
        str, Option(metavar="DURATION", help="With MIN:MAX, how long a needless worker is kept.")
    ] = "30s",
    concurrency: Annotated[
        int | None, Option(help="Handlers at once in each process. Default: 1 plain, 20 async.")
    ] = None,
    until_empty: Annotated[
        bool, Option("--until-empty", help="Exit when nothing is ready or claimed.")
    ] = False,
    max_messages: Annotated[
        int | None, Option(min=1, help="Replace a process after this many messages.")
    ] = None,
    max_seconds: Annotated[
        str | None, Option(metavar="DURATION", help="Replace a process after this long, like 2h.")
    ] = None,
    max_memory: Annotated[
        str | None,
        Option(metavar="SIZE", help="Replace a process that grows past this, like 500M."),
    ] = None,
    grace: Annotated[
        str, Option(metavar="DURATION", help="How long handlers may go on after SIGTERM.")
    ] = "25s",
    http: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve /live, /ready and /metrics here.")
    ] = None,
    reload: Annotated[bool, Option("--reload", help="Restart when Python files change.")] = False,
    log_format: Annotated[
        LogFormat | None, Option(case_sensitive=False, help="Default: the app's own, or else text.")
    ] = None,
    start_method: Annotated[
        StartMethod | None, Option(help="Default: fork on Linux, and spawn elsewhere.")
    ] = None,
) -> None:
    """Handle messages in supervised worker processes."""
    from workline.consumer.consumer import make_until
    from workline.supervisor import reloading
    from workline.supervisor.orders import Orders
    from workline.supervisor.supervisor import Supervisor

    seconds = None
    if max_seconds is not None:
        seconds = units.seconds(units.parse_duration(max_seconds), "--max-seconds", positive=True)
    least, most = _parse_workers(workers)
    orders = Orders(
        target=target,
        queues=[name.strip() for each in queue for name in each.split(",")] if queue else None,
        workers=max(least, 1) if until_empty else least,  # It is a worker that finds them empty.
        most_workers=most if most > least else None,
        retire_after=units.parse_duration(retire_after),
        concurrency=concurrency,
        until=make_until(until_empty, max_messages, seconds, _parse_size(max_memory)),
        grace=units.parse_duration(grace),
        http=_parse_address(http),
        reload=reload,
        log_format=log_format,
        start_method=start_method and start_method.value,
    )
    # While the app is imported. A container's first process would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    try:
        supervisor = Supervisor(load_app(target), orders)
    except UsageError as error:
        if not reload:
            raise
        complain(error)
        reloading.wait_for_change()
        reloading.restart()
    logs.configure(log_format)
    raise typer.Exit(supervisor.run())


def _parse_workers(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"\s*(\d{1,4})\s*(?::\s*(\d{1,4})\s*)?", text, re.ASCII):
        least, most = int(match[1]), int(match[2] or match[1])
        if least <= most and 1 <= most <= 1000:
            return least, most
    raise UsageError(
        f"--workers is {text!r}. Give a number from 1 to 1000, or MIN:MAX such as 0:8 or 2:16."
    )


def _parse_size(text: str | None) -> int | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d*\.?\d+)\s*(?:([kmg])i?b?|(b))?\s*", text.lower(), re.ASCII)
    if not match or not float(match[1]):
        raise UsageError(f"--max-memory is {text!r}. Write a size like 500M or 2G.")
    number, unit = float(match[1]), match[2] or match[3]
    # A bare number is in megabytes, unless it is so large that it must be in bytes.
    return int(number * 1024 ** "bkmg".index(unit or ("m" if number < 2**20 else "b")))


def _parse_address(text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    try:
        address = urlsplit(f"//{text}" if ":" in text else f"//:{text}")
        if address.port is not None:
            return address.hostname or "127.0.0.1", address.port
    except ValueError:
        pass
    raise UsageError(f"--http is {text!r}. Write a host and a port, like 127.0.0.1:8000.")
