"""Passwords are hidden in URLs, however they are written."""

import pytest

from workline.urls import redact


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://:pw@host:6379/0", "redis://:***@host:6379/0"),
        ("redis://kim:p/w#@:x@host", "redis://kim:***@host"),
        ("redis://pw@host", "redis://***@host"),
        ("rediss://p/w@host", "rediss://***@host"),
        ("redis://:my-secret=1&2@host", "redis://:***@host"),
        ("postgresql://kim@corp:pw@host/db", "postgresql://kim@corp:***@host/db"),
        ("postgresql://host/db?password=pw&a=1", "postgresql://host/db?password=***&a=1"),
        ("postgresql://host:5432/db?password=p@w", "postgresql://host:***"),
        ("unix:///run/redis.sock?PASSWORD=pw", "unix:///run/redis.sock?PASSWORD=***"),
        (" redis://:pw@host", " redis://:***@host"),
        ("kim:pw@host", "***@host"),
    ],
)
def test_a_password_is_hidden(url, shown):
    assert redact(url) == redact(shown) == shown


@pytest.mark.parametrize(
    "url", ["redis://host:6379/0", "postgresql://kim@host:5432/db", "sqlite:////srv/a@b/queue.db"]
)
def test_a_url_without_one_is_unchanged(url):
    assert redact(url) == url
