"""The stored format, signing, and bytes that can't be trusted."""

import hmac
import json
import os

import pytest

from tests.support.apps import Job, counts, drain, numbers, put_bytes, record
from workline import App, Message, UsageError
from workline.envelope import new_ids


def stored(app):
    [row] = app.driver.scan("default", "ready").rows
    return row.entry.data


def sibling(app, **options):
    return App(app.driver, **options)


def test_a_message_is_stored_as_the_documented_json():
    app = App("memory://")
    id = app.send(Job(1), headers={"trace": "100%b"})
    assert json.loads(stored(app)) == [1, id, "Job", {"n": 1}, {"headers": {"trace": "100%b"}}]


def test_another_language_can_write_and_sign_a_message(app):
    worker = sibling(app, secret="key")
    seen = record(worker)
    signature = hmac.new(b"key", b'mine\nJob\n{"n":7}\n{}', "sha256").hexdigest()
    put_bytes(app, f'[1,"mine","Job",{{"n":7}},{{}},"{signature}"]'.encode())
    drain(worker)
    assert seen == [Job(7)]


def test_unreadable_bytes_fail_at_once_and_are_kept_and_harm_no_neighbour(app):
    junk = [b"not json", b"\xff\x00\xfe", b"{", b'[1,"cut","Job",{"n":1', b"[" * 100_000]
    seen = record(app)
    for n, data in enumerate(junk):
        app.send(Job(n))
        put_bytes(app, data)
    drain(app)
    assert sorted(numbers(seen)) == [0, 1, 2, 3, 4]
    assert counts(app) == {"failed": len(junk)}


@pytest.mark.parametrize(
    ("data", "shown"),
    [(b"caf\xe9", "caf\\xe9"), (b"{}", "{}"), (b'[1,"","Job",1]', '[1,"","Job",1]')],
)
def test_what_is_not_an_envelope_can_be_looked_at(data, shown):
    app = App("memory://")
    record(app)
    put_bytes(app, data)
    drain(app)
    [failed] = app.queue("default").peek("failed")
    assert (failed.value, failed.attempt) == (shown, 0)
    assert "unreadable" in failed.error


def test_a_newer_format_waits_for_a_newer_worker():
    app = App("memory://")
    record(app)
    put_bytes(app, b'[2,"later",{"anything":"else"}]')
    drain(app)
    assert app.status("later").state == "delayed"
    assert "Upgrade" in app.status("later").error


def test_only_what_a_listed_secret_signed_runs(app):
    for n, secret in enumerate([None, "wrong", "old", ["new", "old"], b"new"]):
        sibling(app, secret=secret).send(Job(n))
    worker = sibling(app, secret=["new", "old"])
    seen = record(worker)
    drain(worker)
    assert sorted(numbers(seen)) == [2, 3, 4]
    assert counts(app) == {"failed": 2}


def test_a_secret_from_the_environment_may_be_any_bytes(monkeypatch):
    monkeypatch.setenv("WORKLINE_SECRET", "\udcffkey")
    app = App("memory://")
    app.queue("q").put(1)
    assert sibling(app, secret=b"\xffkey").queue("q").take() == [1]


def test_a_rotation_signs_with_the_first_secret_and_a_late_message_can_be_retried(monkeypatch):
    monkeypatch.setenv("WORKLINE_SECRET", "new, old")
    app = App("memory://")
    id = app.send(Job(1))
    stale, fresh = sibling(app, secret="old"), sibling(app, secret="new")
    unseen, seen = record(stale), record(fresh)
    drain(stale)
    assert "signature" in app.status(id).error
    app.queue("default").retry_failed()
    drain(fresh)
    assert (unseen, seen) == ([], [Job(1)])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'[1,"', b'[1,"x'),
        (b'"Job"', b'"Other"'),
        (b'"n":1', b'"n":2'),
        (b"alice", b"admin"),
        (b'"group":"', b'"group":"x'),
        (b'"expires_at":', b'"expires_at":9'),
    ],
)
def test_a_changed_part_breaks_the_signature(old, new):
    sender, worker = App("memory://", secret="key"), App("memory://", secret="key")
    sender.send_group([Job(1)], then=Job(2), headers={"user": "alice"}, expires_in=1000)
    assert old in stored(sender)
    seen = record(worker)
    put_bytes(worker, stored(sender).replace(old, new))
    drain(worker)
    [failed] = worker.queue("default").peek("failed")
    assert not seen
    assert "signature" in failed.error


def test_the_signature_leaves_out_queue_and_attempt():
    sender, worker = App("memory://", secret="key"), App("memory://", secret="key")
    sender.send(Job(1))
    put_bytes(worker, stored(sender), "moved")
    seen = record(worker, then=lambda msg, ctx: 1 / (ctx.attempt - 1), backoff=0)
    drain(worker, "moved")
    assert seen == [Job(1), Job(1)]
    assert not counts(worker, "moved")


@pytest.mark.needs("ordered_by", "latest_by", "unique_by")
@pytest.mark.parametrize("option", ["ordered_by", "latest_by", "unique_by"])
def test_an_unsigned_send_neither_replaces_a_signed_message_nor_takes_its_key(app, option):
    class Set(Message, **{option: "key"}):
        key: str
        n: int

    signed = sibling(app, secret="key")
    app.send(Set("k", 0))
    signed.send(Set("k", 1))
    app.send(Set("k", 2))
    seen = record(signed, Set)
    drain(signed)
    assert numbers(seen) == [1]


@pytest.mark.parametrize("secret", ["", [], ["key", ""], 12345, [None]])
def test_a_secret_that_would_protect_nothing_is_refused(secret):
    with pytest.raises(UsageError, match="secret= is empty or isn't text"):
        App("memory://", secret=secret)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_draws_random_digits_of_its_own(monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 10**18)
    new_ids(1)
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        os.write(writer, new_ids(1)[0].encode())
        os._exit(0)
    os.waitpid(pid, 0)
    os.close(writer)
    with open(reader) as theirs:
        assert theirs.read()[11:] != new_ids(1)[0][11:]
