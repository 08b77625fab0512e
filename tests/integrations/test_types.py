"""mypy and pyright, in strict mode, on a user's code."""

import re
import shutil
import sys
from pathlib import Path

import pytest

SAMPLE = Path(__file__).with_name("typed_shop.py")
CHECKERS = {
    "mypy": ["--strict", f"--cache-dir={Path(__file__).parents[2]}/.mypy_cache/sample"],
    "pyright": ["--pythonpath", sys.executable],
}


@pytest.mark.parametrize("checker", CHECKERS)
def test_what_is_wrong_is_flagged_and_nothing_else(checker, spawn, tmp_path):
    shutil.copy(SAMPLE, tmp_path)
    (tmp_path / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    offline = {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # Or else it asks for its latest version.
    run = spawn(sys.executable, "-m", checker, *CHECKERS[checker], SAMPLE.name, env=offline)
    run.wait(100)
    flagged = set(map(int, re.findall(r"typed_shop\.py:(\d+)\S* (?:- )?error", run.output)))
    lines = enumerate(SAMPLE.read_text().splitlines(), 1)
    assert flagged == {number for number, line in lines if line.endswith("# wrong")}, run.output
