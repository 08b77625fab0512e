"""Saved results as tables: lists of lines, the first of which holds the headings."""

from typing import Any

Results = dict[str, Any]
Table = list[list[str]]

BARE = "bare loop"
TIMES = "\N{MULTIPLICATION SIGN}"
TITLES = {"redis": "Redis", "sqlite": "SQLite", "postgresql": "PostgreSQL"}


def title(backend: str) -> str:
    return TITLES.get(backend, backend)


def number(value: float | None, unit: str = "") -> str:
    """Three significant digits, which is as many as a repeat agrees on."""
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}{unit}" if abs(rounded) >= 100 else f"{rounded:g}{unit}"


def summary(results: Results) -> Table:
    """Each row's figure, ratio and verdict. A column that no row fills is left out."""
    table = [["backend", "operation", "workline", "against", BARE, "ratio", "target", "verdict"]]
    for row in results["rows"]:
        unit, others, against = row["unit"], row["others"], row["against"]
        bound = "≥" if row["target_is_ratio"] or row["more_is_better"] else "≤"
        target = number(row["target"], TIMES if row["target_is_ratio"] else unit)
        table.append(
            [
                title(row["backend"]),
                row["name"],
                number(row["workline"], unit),
                f"{against} {number(others[against], unit)}" if against else "",
                number(others.get(BARE), unit),
                number(row["ratio"], TIMES),
                f"{bound} {target}" if target else "",
                row["verdict"],
            ]
        )
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    return [list(line) for line in zip(*columns, strict=True)]


def by_backend(results: Results) -> Table:
    """workline's figures, with any ratio in brackets, in a column for each backend."""
    cells: dict[str, dict[str, str]] = {}
    for row in results["rows"]:
        ratio = f" ({number(row['ratio'], TIMES)})" if row["ratio"] else ""
        figure = number(row["workline"], row["unit"].removeprefix("/s"))
        cells.setdefault(row["name"], {})[row["backend"]] = figure + ratio
    backends = dict.fromkeys(row["backend"] for row in results["rows"])
    lines = [[name, *(line.get(each, "") for each in backends)] for name, line in cells.items()]
    return [["", *map(title, backends)], *lines]


def everyone(results: Results) -> Table:
    """The other contenders' figures, best first, in the first row that is compared with them."""
    lines: dict[str, list[str]] = {}
    for row in results["rows"]:
        others = [(who, value) for who, value in row["others"].items() if who != BARE]
        if len(others) > 1 and row["backend"] != "memory":
            text = "; ".join(f"{who} {number(value, row['unit'])}" for who, value in others)
            lines.setdefault(text, [title(row["backend"]), row["name"], text])
    return [["backend", "operation", "others"], *lines.values()]


def peers(results: Results) -> Table:
    """The version and settings of each peer that ran."""
    return [["peer", "Python", "settings"]] + [
        [peer["requirements"].split()[0].replace("==", " "), peer["python"], peer["settings"]]
        for peer in results["peers"].values()
    ]


def markdown(results: Results) -> str:
    """The tables of the performance page, under a line that says where they were measured."""
    hardware = "{cores} cores of {processor}, {memory_gb} GB, {system}".format(
        **results["hardware"]
    )
    versions = ", ".join(f"{title(name)} {v}" for name, v in results["versions"].items())
    scale = "" if results["scale"] == 1 else f", at {results['scale']:.0%} of the full size"
    parts = [f"Measured on {results['date']}{scale}, on {hardware}, with {versions}."]
    figures = summary(results) if results["suite"] == "headline" else by_backend(results)
    for heads, *lines in (figures, everyone(results), peers(results)):
        if lines:
            table = [heads, ["---"] * len(heads), *lines]
            parts.append("\n".join(f"| {' | '.join(line)} |" for line in table))
    return "\n\n".join(parts)
