"""Log formats for the command line. The library itself only logs to the "workline" logger."""

import json
import logging
import re
from datetime import UTC, datetime
from enum import StrEnum

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class LogFormat(StrEnum):
    """How log records are written."""

    TEXT = "text"
    JSON = "json"


def printable(text: str) -> str:
    """Escape what a terminal would take as a command. Line breaks and tabs stay."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def configure(log_format: LogFormat | None) -> None:
    """Log to stderr. Without a format, an application's own logging set-up is left alone."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format is LogFormat.JSON else _Text())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=log_format is not None)
    logging.captureWarnings(log_format is LogFormat.JSON)


class _Text(logging.Formatter):
    def __init__(self) -> None:
        layout = "%(asctime)s %(levelname)-7s [%(process)d] %(message)s"
        super().__init__(layout, "%Y-%m-%d %H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        # Further lines are indented, so that no text can pose as a record of its own.
        return printable(super().format(record)).replace("\n", "\n    ")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        extras = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        return json.dumps(extras | fields, default=str, skipkeys=True)
