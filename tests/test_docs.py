"""The manual's code runs as written, and its links lead somewhere.

A page is run from top to bottom in an empty folder. A Python block that starts with `# name.py` is
saved as that file, and the others together are one program. In a `console` block, each `$` line is
run, and the lines under it must appear in its output. Blocks marked `sh` are only for reading, and
so is a block after the comment `<!-- not run: why -->`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n+)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page):
    found = BLOCK.findall(page.read_text())
    return [
        (kind, code) for skip, kind, code in found if kind in ("python", "console") and not skip
    ]


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | {"PATH": path},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=90,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}"
    return done.stdout


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    program = []
    for kind, code in blocks(page):
        if kind == "console":
            for step in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
                command, *expected = step.splitlines()
                output = run(command, tmp_path)
                assert all(line in output for line in expected), output
        elif named := re.match(r"# ([\w/]+\.py)\n", code):
            (tmp_path / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / named[1]).write_text(code)
        else:
            program.append(code)
    if program:
        (tmp_path / "page.py").write_text("\n".join(program))
        run("python page.py", tmp_path)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
