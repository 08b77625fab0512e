"""Nightly reports: find the accounts that are due, compute each one, and merge the results.

    python reports.py                            # make up some sales, and don't wait for night
    workline worker reports:app --until-empty    # without the flag, it goes on every night
    workline schedules reports:app

A message may run twice after a crash, so each step is one that can safely be repeated.
"""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from workline import App, Context, Message

app = App()


class FindDue(Message):
    pass


class ComputeFigures(Message):
    account: str
    day: date


class MergeReport(Message):
    day: date


app.schedule(FindDue(), cron="30 2 * * *", tz="UTC", name="nightly-reports")


@app.handler
def find_due(msg: FindDue, ctx: Context) -> None:
    # The tick, not the clock: a late run or a retry still reports on the right day.
    day = (ctx.scheduled_at or datetime.now(UTC)).date() - timedelta(days=1)
    due = query("SELECT DISTINCT account FROM sales WHERE day = ?", str(day))
    ctx.send_group([ComputeFigures(account, day) for (account,) in due], then=MergeReport(day))


@app.handler
def compute_figures(msg: ComputeFigures) -> None:
    query(
        """REPLACE INTO figures SELECT account, day, count(*), sum(cents) FROM sales
           WHERE account = ? AND day = ?""",
        msg.account,
        str(msg.day),
    )


@app.handler
def merge_report(msg: MergeReport) -> None:
    rows = query("SELECT account, sales, cents FROM figures WHERE day = ? ORDER BY 1", str(msg.day))
    rows.append(("Total", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    lines = [
        f"{account:12} {sales:4} sales {cents / 100:10.2f}\n" for account, sales, cents in rows
    ]
    Path(f"report-{msg.day}.txt").write_text("".join(lines), encoding="utf-8")
    print(f"Wrote report-{msg.day}.txt", flush=True)


def query(sql: str, *parameters: object) -> list[Any]:
    with closing(sqlite3.connect("sales.db")) as database, database:
        database.executescript("""
            CREATE TABLE IF NOT EXISTS sales (account, day, cents);
            CREATE TABLE IF NOT EXISTS figures (account, day, sales, cents, UNIQUE (account, day));
        """)
        return database.execute(sql, parameters).fetchall()


if __name__ == "__main__":
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    for account, cents in [("bakery", 450), ("bakery", 1200), ("florist", 3500)]:
        query("INSERT INTO sales VALUES (?, ?, ?)", account, str(yesterday), cents)
    app.send(FindDue())
