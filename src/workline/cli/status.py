"""`workline status`."""

from typing import Any

from workline.app import App
from workline.cli.common import AsJson, Namespace, Url, print_json, print_table
from workline.drivers.records import STATES
from workline.units import format_duration


def status(url: Url = None, namespace: Namespace = None, as_json: AsJson = False) -> None:
    """Show each queue's messages by state."""
    driver = App(url, namespace=namespace).driver
    rows: list[dict[str, Any]] = [
        {"queue": queue}
        | {field: getattr(stats, field) for field in (*STATES, "oldest_age", "paused")}
        for queue, stats in driver.stats().items()
    ]
    if as_json:
        print_json(rows)
    elif not rows:
        print(f"There are no queues on {driver.location}.")
    else:
        for row in rows:
            row["oldest_age"] = format_duration(row["oldest_age"])
            row["paused"] = "yes" if row["paused"] else ""
        print_table(["queue", *STATES, "oldest", "paused"], [list(row.values()) for row in rows])
