"""`manage.py workline`."""

import argparse
import logging
import os
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from workline.cli import commands
from workline.integrations.django import project

_TARGET = "workline.integrations.django:app"


class Command(BaseCommand):
    """The `workline` command, on the project's app and backend."""

    help = "Run a workline command, such as worker, status or retry, on this project's queues."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("words", nargs=argparse.REMAINDER, help="The command and its options.")

    def run_from_argv(self, argv: list[str]) -> None:
        """Pass on all but the two options that manage.py has acted on by now."""
        taken = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        taken.add_argument("--settings")
        taken.add_argument("--pythonpath")
        words = taken.parse_known_args(argv[2:])[1]
        super().run_from_argv([*argv[:2], *([] if words[:1] == ["--help"] else words)])

    def handle(self, *_: Any, words: list[str], **options: Any) -> None:
        if words[:1] == ["worker"]:
            _log_once()
        if words[:1] in (["worker"], ["schedules"]):
            words = [*words, _TARGET]
        else:
            os.environ.update(_variables())
        secret = project.arguments.get("secret")  # A variable couldn't hold every one.
        try:
            commands(words or ["--help"], prog_name="manage.py workline", obj=secret)
        except SystemExit as ending:
            if ending.code:  # Success must not end a program that has used `call_command`.
                raise


def _log_once() -> None:
    """The worker prints every record, so Django's default console would repeat its own."""
    if not settings.LOGGING:
        logger = logging.getLogger("django")
        logger.handlers = [handler for handler in logger.handlers if handler.name != "console"]


def _variables() -> dict[str, str]:
    """The setting, as the commands that load no app expect it."""
    variables = {}
    for option in ("url", "namespace"):
        if value := project.arguments.get(option):
            listed = value if isinstance(value, list | tuple) else [value]
            variables[f"WORKLINE_{option.upper()}"] = " ".join(map(os.fsdecode, listed))
    if project.hides_from_tests():
        variables["WORKLINE_URL"] = "memory://"
    return variables
