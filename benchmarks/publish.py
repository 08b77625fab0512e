"""Print saved results as Markdown, and draw their drains as an SVG chart."""

import argparse
import json
from html import escape
from pathlib import Path

from benchmarks.tables import BARE, Results, markdown, number, title

WIDTH, LEFT, LONGEST, LINE = 720, 115, 510, 22
# Mid-tones on no background, so that it reads on a light page and on a dark one alike.
OURS, PEER, TEXT = "#2f81f7", "#8c959f", "#757e89"


def chart(results: Results) -> str:
    """One group of bars for each backend's drain, each group on its own linear scale."""
    shapes, y = [], 0

    def text(x: float, words: str, style: str = "") -> None:
        shapes.append(f'<text x="{x:.0f}" y="{y}"{style}>{escape(words)}</text>')

    for row in results["rows"]:
        if row["name"] != "drain" or not row["ratio"] or row["backend"] == "memory":
            continue
        # Each peer once, at its best: the others come best first, and a variant follows a comma.
        bars = {"workline": row["workline"]}
        for label, value in row["others"].items():
            if label != BARE:
                bars.setdefault(label.split(",")[0], value)
        y += LINE + 4
        heading = f"{title(row['backend'])}: messages handled a second by one worker"
        text(8, heading, ' font-weight="600" font-size="14"')
        y += 4
        for name, value in sorted(bars.items(), key=lambda bar: -bar[1]):
            y += LINE
            length = max(1, LONGEST * value / max(bars.values()))
            ours = name == "workline"
            style = f' fill="{OURS}" font-weight="600"' if ours else ""
            text(LEFT - 8, name, f'{style} text-anchor="end"')
            shapes.append(
                f'<rect x="{LEFT}" y="{y - 12}" width="{length:.1f}" height="15" rx="2"'
                f' fill="{OURS if ours else PEER}"/>'
            )
            text(LEFT + length + 8, number(value), style)
        y += 10
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 4}" width="{WIDTH}"'
            f' role="img" font-family="system-ui, sans-serif" font-size="13" fill="{TEXT}">',
            "<title>Messages handled a second by workline and its peers</title>",
            *shapes,
            "</svg>\n",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("results", type=Path, help="a file that `python -m benchmarks` saved")
    parser.add_argument("--chart", type=Path, help="where to write the headline suite's chart")
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())
    print(markdown(results))
    if arguments.chart:
        arguments.chart.write_text(chart(results), encoding="utf-8")


if __name__ == "__main__":
    main()
