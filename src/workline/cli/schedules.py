"""`workline schedules`."""

from datetime import UTC, datetime

from workline.cli.options import AsJson, Target
from workline.cli.output import print_json, print_table
from workline.loading import load_app


def schedules(target: Target, as_json: AsJson = False) -> None:
    """List an app's schedules, with the last and the next run of each."""
    app = load_app(target)
    rows = [
        {
            "name": schedule.name,
            "type": schedule.message.__workline__.name,
            "timing": str(schedule.timing),
            "last": _stamp(schedule.last_tick(app.driver)),
            "next": _stamp(schedule.timing.after(app.driver.now())),
        }
        for schedule in app.schedules.values()
    ]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(list(rows[0]), [[cell or "never" for cell in row.values()] for row in rows])
    else:
        print(f"{target} has no schedules.")


def _stamp(moment: float | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat()
