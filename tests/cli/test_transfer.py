import json

import pytest

from tests.cli.commands import Receipt, fail
from workline import App


@pytest.fixture
def lines(local):
    """The lines of an export of three messages, from another namespace."""
    app = App(namespace="old")
    app.send_many(Receipt(n) for n in range(3))
    fail(app, ["caf\u00e9 \u2028 closed"])
    return local("export", "--namespace", "old").stdout_bytes.splitlines()


def test_a_backlog_goes_to_another_backend_and_back(cli, local, lines, tmp_path):
    def essence(listed):
        return [[each[k] for k in ("id", "state", "value", "error")] for each in listed]

    before = essence(local.json("list", "--namespace", "old", "--url", "sqlite:///workline.db"))
    target = {"WORKLINE_NAMESPACE": cli.env["WORKLINE_NAMESPACE"]}
    assert cli.json("import", "-", stdin=b"\n".join(lines))["messages"] == 3
    assert essence(cli.json("list")) == before
    cli("export", "--output", "back.jsonl")
    assert (tmp_path / "back.jsonl").stat().st_mode & 0o777 == 0o600
    local("import", "back.jsonl", "--url", "sqlite:///back.db", env=target)
    assert essence(local.json("list", "--url", "sqlite:///back.db", env=target)) == before


def test_a_second_import_stores_nothing_unless_told_to(local, lines):
    data = b"\n".join(lines)
    assert local.json("import", "-", "--dry-run", stdin=data)["messages"] == 3
    assert local.values() == []
    local("import", "-", stdin=data)
    assert "--again" in local("import", "-", stdin=data.replace(b"\n", b"\r\n")).stdout
    assert len(local.values()) == 3
    local("purge", "email", "--state", "all", "--yes")
    local("import", "-", "--again", stdin=data)
    assert len(local.values()) == 3


@pytest.mark.parametrize("url", ["sqlite:///new.db", "sqlite:///new1.db sqlite:///new2.db"])
def test_a_dry_run_and_a_look_create_nothing(local, lines, tmp_path, url):
    checked = local("import", "-", "--dry-run", "--url", url, stdin=b"\n".join(lines))
    assert checked.stdout == "The file is sound, with 3 messages. Nothing was stored.\n"
    assert "There is no database at" in local.refusal("export", "--url", url, code=1)
    assert list(tmp_path.glob("new*")) == []


def test_a_file_as_people_save_it(local, lines):
    spaced = [json.dumps(json.loads(line), sort_keys=True).encode() for line in lines]
    local("import", "-", stdin=b"\xef\xbb\xbf" + b" \r\n\r\n".join(spaced))
    assert local("export").stdout_bytes.splitlines()[2:] == lines[2:]
    assert local.json("list", "--state", "failed")[0]["error"] == "caf\u00e9 \u2028 closed"


@pytest.mark.parametrize(
    ("number", "line", "said"),
    [
        (1, b'{"workline_export":2}', "needs an upgrade"),
        (1, b'{"queue":"q","state":"ready","envelope":"x"}', "must be the heading"),
        (1, '{"workline_export":1}'.encode("utf-16"), "UTF-8"),
        (3, b'{"queue":"q","state":"rea', "malformed|truncated"),
        (3, b'{"queue":"q","state":"ready","envelope":"\xff"}', "UTF-8|utf-8"),
        (3, b'{"queue":"a b","state":"ready","envelope":"x"}', "not a valid queue name"),
        (3, b'{"queue":"q","state":"ready","envelope":"a\\nb"}', "line break"),
        (3, b'{"queue":"q","state":"ready"}', "`envelope`"),
        (3, b'{"queue":"q","state":"failed","envelope":"x"}', "`id`"),
        (4, b'{"queue":"q","state":"ready","envelope":"x","prio":1}', "unknown field"),
        (4, b'{"queue":"q","state":"ready","envelope":"x","id":"x","history":3}', "`object`"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_stored(local, lines, number, line, said):
    lines[number - 1] = line
    refusal = local.refusal("import", "-", stdin=b"\n".join(lines))
    assert f"Line {number} " in refusal
    assert any(part in refusal for part in said.split("|"))
    assert local.values() == []


def test_a_file_that_is_missing_empty_short_or_endless(local, lines):
    assert "No such file" in local.refusal("import", "nothing.jsonl")
    assert "empty" in local.refusal("import", "-", stdin=b"")
    assert "heading says 3" in local.refusal("import", "-", stdin=b"\n".join(lines[:-1]))
    assert "longer than 8 MiB" in local.refusal("import", "-", stdin=b"x" * 2**24)
    assert local.values() == []


def test_an_export_replaces_a_file_only_when_told_to(local, lines, tmp_path):
    precious = tmp_path / "precious"
    precious.write_text("keep me")
    assert "--overwrite" in local.refusal("export", "-o", precious)
    local.refusal("export", "emial", "-o", precious, "--overwrite")
    assert [each.read_text() for each in tmp_path.glob("precious*")] == ["keep me"]
    local("export", "-o", precious, "--overwrite", "--namespace", "old")
    assert precious.read_bytes().splitlines() == lines
