"""Imports point one way: down the table of layers in docs/architecture.md."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src/workline"


def layers():
    """Each top-level module's row in the table, counted from the top."""
    section = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("|")]
    return {name: depth for depth, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row)}


def imports():
    """What each module of the package imports from it, wherever in the file that stands."""
    paths = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {name: set() for name in paths if not name.startswith("__")}
    for name, imported in graph.items():
        for node in ast.walk(ast.parse(paths[name].read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "workline":
                base = node.module.removeprefix("workline").lstrip(".")
                for alias in node.names:
                    whole = f"{base}.{alias.name}".lstrip(".")
                    imported.add(whole if whole in paths else base or "app")
    return graph


def top(module):
    return module.partition(".")[0]


def test_the_table_lists_every_module():
    assert set(layers()) == set(map(top, imports()))


def test_no_import_points_up():
    depth = layers()
    pairs = [(module, other) for module, others in imports().items() for other in others]
    assert [pair for pair in pairs if depth[top(pair[1])] < depth[top(pair[0])]] == []


def test_no_imports_form_a_circle():
    by_package = defaultdict(set)
    for module, others in imports().items():
        by_package[top(module)] |= set(map(top, others)) - {top(module)}
    for graph in (imports(), by_package):
        assert set(TopologicalSorter(graph).static_order()) >= set(graph)
