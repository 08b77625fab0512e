"""`workline export` and `workline import`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Annotated

from typer import Argument, Option

from workline.cli.meter import meter
from workline.cli.options import AsJson, Namespace, Queues, Url, connect
from workline.cli.output import complain, one_line, plural, print_json
from workline.errors import UsageError


def export(
    queues: Queues = None,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="Default: stdout.", show_default=False)
    ] = "-",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
    url: Url = None,
    namespace: Namespace = None,
) -> None:
    """Write the backlog as JSON Lines, and leave it as it is."""
    from workline.operations import exporting

    with (
        connect(url, namespace, existing=True) as app,
        _explaining("write", output),
        _writing(output, overwrite) as file,
        meter("Export") as progress,
    ):
        result = exporting.export(app.driver, queues, file.write, progress)
        file.flush()
    print(f"Exported {plural(result.messages)}.", file=sys.stderr)
    if result.disturbed:
        complain(
            f"{', '.join(result.disturbed)} changed meanwhile, so messages may be missing or "
            "repeated. For an exact copy, stop the producers and workers, and export again."
        )


def import_backlog(
    path: Annotated[
        str, Argument(metavar="FILE", help="What export wrote, or - for stdin.", show_default=False)
    ],
    dry_run: Annotated[bool, Option("--dry-run", help="Only check the file.")] = False,
    again: Annotated[
        bool, Option("--again", help="Store it all, even if it was imported before.")
    ] = False,
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Store an export's messages. If it is interrupted, run it again: none is repeated."""
    from workline.operations import importing

    with (
        connect(url, namespace) as app,
        _explaining("read", path),
        nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file,
        meter("Import") as progress,
    ):
        size = os.path.getsize(path) if path != "-" else 0
        result = importing.import_backlog(
            app.driver,
            file,
            again=again,
            dry_run=dry_run,
            checking=lambda read, _: progress(read, 2 * size),
            storing=lambda done, total: progress(total + done, 2 * total),
        )
    if as_json:
        return print_json(result)
    if dry_run:
        return print(f"The file is sound, with {plural(result.messages)}. Nothing was stored.")
    print(one_line(f"Imported {plural(result.messages)} into {app.driver.location}."))
    if result.skipped:
        print(f"An earlier run had stored {result.skipped:,}. To store those anew, give --again.")
    if result.turned_away:
        print(f"unique_by turned away {result.turned_away:,}, whose keys were taken.")
    return None


@contextmanager
def _explaining(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"Can't {verb} {path}: {error.strerror}. Check the path.") from error


@contextmanager
def _writing(path: str, overwrite: bool) -> Iterator[IO[bytes]]:
    """A file that gets its name only once it is whole and on disk, and that only we can read."""
    import tempfile

    if path == "-":
        if sys.stdout.isatty():
            raise UsageError("An export isn't for a terminal. Give --output FILE, or a pipe.")
        yield sys.stdout.buffer
        return
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            yield device
        return
    if os.path.exists(path) and os.path.getsize(path) and not overwrite:
        raise UsageError(f"{path} exists. Name another file, or give --overwrite.")
    path = os.path.realpath(path)
    descriptor, draft = tempfile.mkstemp(
        ".part", f"{os.path.basename(path)}.", os.path.dirname(path)
    )
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
