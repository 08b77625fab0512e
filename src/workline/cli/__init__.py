"""The `workline` command. Each module here holds one command, or a few that belong together."""

import sys

import typer

from workline.cli import schedules, status, worker
from workline.cli.common import complain, hide_password
from workline.errors import UsageError, WorklineError

commands = typer.Typer(
    help="A fast, crash-safe work queue with typed messages.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They would show local variables, passwords among them.
)
commands.command()(worker.worker)
commands.command()(status.status)
commands.command()(schedules.schedules)


def main() -> None:
    """Run a command. Bad input exits with 2, and trouble with the backend with 1."""
    hide_password()
    try:
        commands(prog_name="workline")
    except WorklineError as error:
        complain(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
