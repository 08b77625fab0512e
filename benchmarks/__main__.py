"""Measure workline beside its peers and bare loops, and compare each ratio with its target."""

import argparse
import compileall
import json
import sys
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from rich.console import Console
from rich.table import Table

from benchmarks import machine, suites, tables
from benchmarks.environments import PEERS, NotMeasured
from benchmarks.measures import Figures
from benchmarks.rows import Cell, Row
from benchmarks.trial import BACKENDS, fresh_trial

QUICK = 0.05


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="One cell, while tuning: python -m benchmarks -b redis -c workline -k drain -r 1",
    )
    option = parser.add_argument
    contenders = ["workline", "bare", *PEERS]
    option("suite", nargs="?", default="headline", choices=suites.SUITES)
    option("-b", "--backend", action="append", choices=BACKENDS, help="may be repeated")
    option("-c", "--contender", action="append", choices=contenders, help="may be repeated")
    option("-k", "--row", action="append", help="a row's whole name, or else a part of it")
    option("-r", "--repeats", type=int, help="runs to take the median of (3, or 1 if quick)")
    option("--quick", action="store_true", help="a twentieth of the size: checks, not figures")
    option("--minutes", type=float, default=20, help="of soak on each backend (20)")
    option("-o", "--output", type=Path, help="where to save (under benchmarks/results)")
    arguments = parser.parse_args()
    arguments.repeats = arguments.repeats or (1 if arguments.quick else 3)
    return arguments


def choose_rows(arguments: argparse.Namespace) -> list[Row]:
    name = arguments.suite
    suite = suites.soak(60 * arguments.minutes) if name == "soak" else suites.SUITES[name]()
    rows = [row for row in suite if row.ours.job.backend in (arguments.backend or BACKENDS)]
    if not arguments.row:
        return rows
    parts = set(arguments.row) - {row.name for row in rows}
    return [row for row in rows if row.name in arguments.row or any(p in row.name for p in parts)]


def measure_all(
    wanted: dict[Cell, set[str]], repeats: int, scale: float
) -> tuple[dict[Cell, list[Figures]], dict[Cell, Exception]]:
    """Run the cells in rounds, so that a slow spell of the machine falls on all of them alike."""
    runs: dict[Cell, list[Figures]] = defaultdict(list)
    problems: dict[Cell, Exception] = {}
    for repeat in range(repeats):
        for cell, names in wanted.items():
            if cell in problems or (repeat and cell.once):
                continue
            try:
                with fresh_trial(cell.scaled(scale), names) as trial:
                    figures = cell.measure(trial)
                runs[cell].append(figures)
                note = ", ".join(f"{name} {tables.number(figures[name])}" for name in sorted(names))
            except Exception as error:  # one broken cell must not cost the whole run
                problems[cell] = error
                runs.pop(cell, None)
                note = f"{'not measured' if isinstance(error, NotMeasured) else 'FAILED'}: {error}"
            print(f"[{repeat + 1}/{repeats}] {cell}: {note}", file=sys.stderr)
    return dict(runs), problems


def main() -> int:
    arguments = parse_arguments()
    rows = choose_rows(arguments)
    wanted: dict[Cell, set[str]] = defaultdict(set)
    for row in rows:
        for cell in row.cells:
            if not arguments.contender or cell.job.contender in arguments.contender:
                wanted[cell].add(row.figure)
    if not wanted:
        sys.exit(f"Nothing in the {arguments.suite} suite matches: drop a -b, -c or -k option.")

    # As installing it would, and as the peers' installs have.
    compileall.compile_dir(Path(__file__).parent.parent / "src", quiet=1)
    scale = QUICK if arguments.quick else 1
    runs, problems = measure_all(wanted, arguments.repeats, scale)

    def medians(row: Row) -> dict[Cell, float]:
        return {c: median(run[row.figure] for run in runs[c]) for c in row.cells if c in runs}

    results = {
        "suite": arguments.suite,
        "date": datetime.now(UTC).date().isoformat(),
        "scale": scale,
        **machine.describe({cell.job.contender for cell in runs}),
        "rows": [row.judge(medians(row)) for row in rows],
        "runs": {str(cell): figures for cell, figures in runs.items()},
        "not_measured": [str(cell) for cell in problems],
    }
    # A run made while tuning must not replace a whole suite's results.
    partial = arguments.quick or arguments.backend or arguments.contender or arguments.row
    name = "partial" if partial else arguments.suite
    output = arguments.output or Path(__file__).parent / "results" / f"{name}.json"
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(json.dumps(results, indent=1) + "\n")

    heads, *lines = tables.summary(results)
    table = Table(*heads, box=None)
    for line in lines:
        table.add_row(*line, style="red" if line[-1] == "missed" else None)
    Console(width=None if sys.stdout.isatty() else 160).print(table)
    print(f"Saved in {output}")
    return any(not isinstance(problem, NotMeasured) for problem in problems.values())


if __name__ == "__main__":
    sys.exit(main())
