"""Durations and rates, as people write and read them."""

import pytest

from workline import UsageError, units


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30", 30), ("30s", 30), (" 5 M\r\n", 300), ("1.5h", 5400), ("20ms", 0.02)],
)
def test_a_duration_is_read(text, seconds):
    assert units.parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-1s", "5 m 3 s", "1e9", "9" * 400])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(UsageError, match="duration"):
        units.parse_duration(text)


@pytest.mark.parametrize(
    ("text", "rate"),
    [("20/minute", (20, 60)), ("10000/second", (10_000, 1)), ("100 / 5M", (100, 300))],
)
def test_a_rate_is_read_and_written(text, rate):
    assert units.parse_rate(text) == units.parse_rate(units.format_rate(*rate)) == rate


@pytest.mark.parametrize(
    "text", ["20", "0/s", "1.5/s", "-1/s", "1/", "1/week", "9/10ms", 20, b"1/s"]
)
def test_a_bad_rate_is_refused(text):
    with pytest.raises(UsageError, match="20/minute"):
        units.parse_rate(text)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (0.25, "250 ms"),
        (0.9999, "1 s"),
        (90, "1.5 min"),
        (7200, "2 h"),
        (1e6, "12 days"),
    ],
)
def test_a_duration_is_written_for_people(seconds, text):
    assert units.format_duration(seconds) == text
