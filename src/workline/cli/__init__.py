"""The `workline` command. Each module here holds one command, or a few that belong together.

All are imported at every start, so each imports what does its work only when it runs.
"""

import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from workline.cli import (
    changing,
    check,
    dashboard,
    demo,
    looking,
    plan,
    schedules,
    schema,
    send,
    status,
    steering,
    transfer,
    worker,
)
from workline.cli.options import hide_password
from workline.cli.output import complain
from workline.errors import InvalidMessage, UsageError, WorklineError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Run a command. Bad input exits with 2, and trouble with the backend with 1."""
        try:
            return super().invoke(ctx)
        except WorklineError as error:
            complain(error)
            raise typer.Exit(2 if isinstance(error, UsageError | InvalidMessage) else 1) from None
        except UnicodeEncodeError as error:
            if error.reason != "surrogates not allowed":  # Which is what stray bytes become.
                raise
            complain("An argument is not valid UTF-8. Check your terminal's encoding.")
            raise typer.Exit(2) from None


commands = typer.Typer(
    cls=_Commands,
    help="A fast, crash-safe work queue with typed messages.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They would show local variables, passwords among them.
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"workline {version('workline')}")
        raise typer.Exit


@commands.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


commands.command(rich_help_panel="Run")(worker.worker)
commands.command(rich_help_panel="Run")(demo.demo)
commands.command(rich_help_panel="Look")(status.status)
commands.command(rich_help_panel="Look")(dashboard.dashboard)
commands.command("list", rich_help_panel="Look")(looking.list_messages)
commands.command(rich_help_panel="Look")(looking.show)
commands.command(rich_help_panel="Look")(schedules.schedules)
commands.command(rich_help_panel="Backends")(schema.schema)
commands.command(cls=check.Plugin, rich_help_panel="Look")(check.check)
commands.command(rich_help_panel="Look")(plan.plan)
commands.command(rich_help_panel="Change messages")(send.send)
commands.command(rich_help_panel="Change messages")(changing.retry)
commands.command(rich_help_panel="Change messages")(changing.move)
commands.command(rich_help_panel="Change messages")(changing.delete)
commands.command(rich_help_panel="Change messages")(changing.purge)
commands.command(rich_help_panel="Steer queues")(steering.pause)
commands.command(rich_help_panel="Steer queues")(steering.resume)
commands.command(rich_help_panel="Steer queues")(steering.limit)
commands.command(rich_help_panel="Backends")(transfer.export)
commands.command("import", rich_help_panel="Backends")(transfer.import_backlog)


def main() -> None:
    """Run the command that the process's arguments name."""
    hide_password()
    # Messages hold any text, whatever the locale. A worker's stdout is its handlers' own.
    if sys.argv[1:2] != ["worker"] and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    commands(prog_name="workline")
