"""Storing an export: all of it is checked first, and each chunk is stored once."""

import codecs
import hashlib
import tempfile
from collections.abc import Iterator
from typing import IO

from msgspec import DecodeError, Struct, ValidationError, json, msgpack

from workline import envelope
from workline.drivers.base import Driver
from workline.drivers.membership import refuse_lone_shard
from workline.drivers.records import Entry, Mark
from workline.errors import UsageError, WorklineError
from workline.operations import OnProgress, unwatched
from workline.operations.lines import VERSION, Heading, decode_line, entry_of
from workline.producer.packing import CHUNK_BYTES, CHUNK_MESSAGES
from workline.producer.runs import joined

#: JSON may write a byte of an envelope as six, and a history comes on top.
_LONGEST_LINE = 8 * envelope.MAX_BYTES
_decode_chunk = msgpack.Decoder(list[Entry]).decode


class Imported(Struct, kw_only=True):
    """What became of a file's messages."""

    messages: int = 0
    #: An earlier run on the same file had stored these.
    skipped: int = 0
    #: `unique_by` turned these away, in favour of a message that was there.
    turned_away: int = 0


def import_backlog(
    driver: Driver,
    source: IO[bytes],
    *,
    again: bool = False,
    dry_run: bool = False,
    checking: OnProgress = unwatched,
    storing: OnProgress = unwatched,
) -> Imported:
    """Store the messages in an export. A bad line raises `UsageError` before any is stored.

    The backend remembers how far it got with these messages, so a second run goes on from there,
    unless it is told to start `again`. `checking` is told of bytes, with a total of 0.
    """
    with tempfile.TemporaryFile() as checked:
        digest, sizes = hashlib.sha256(), []
        for chunk in _chunks(_entries(source, checking)):
            driver.vet(chunk)
            packed = msgpack.encode(chunk)
            digest.update(packed)
            try:
                sizes.append(checked.write(packed))
            except OSError as error:
                raise WorklineError(
                    f"Can't write a temporary file: {error.strerror}. Nothing was imported. "
                    "Set TMPDIR to a folder with room for the messages."
                ) from error
        checked.seek(0)
        chunks = (_decode_chunk(checked.read(size)) for size in sizes)
        if dry_run:
            return Imported(messages=sum(entry.count for chunk in chunks for entry in chunk))
        refuse_lone_shard(driver)
        return _store(driver, chunks, len(sizes), _name(driver, digest.hexdigest(), again), storing)


def _name(driver: Driver, digest: str, again: bool) -> str:
    """What this run's marks are called. It changes only when an import starts again."""
    run = int(driver.notes("import-run", digest).get(digest, 0)) + again
    if again:
        driver.note("import-run", digest, b"%d" % run, float("inf"))
    return f"{digest} {run}"


def _store(
    driver: Driver, chunks: Iterator[list[Entry]], total: int, name: str, progress: OnProgress
) -> Imported:
    result = Imported()
    reached = int(driver.notes("import", name).get(name, 0))
    for number, chunk in enumerate(chunks, 1):
        now, count = driver.now(), sum(entry.count for entry in chunk)
        for entry in chunk:
            entry.delay = max(0.0, entry.delay - now)
        if number <= reached:
            result.skipped += count
        else:
            turned_away = len(_put(driver, chunk, Mark("import", name, number)))
            result.messages += count - turned_away
            result.turned_away += turned_away
        progress(number, total)
    return result


def _put(driver: Driver, chunk: list[Entry], mark: Mark) -> dict[str, str]:
    if driver.plain:  # In two steps, an interruption between them repeats this chunk.
        turned_away = driver.put(chunk)
        driver.note(mark.kind, mark.name, b"%d" % mark.number, mark.keep)
        return turned_away
    return driver.put(chunk, mark)


def _chunks(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    chunk: list[Entry] = []
    size = 0
    for entry in entries:
        chunk.append(entry)
        size += len(entry.data) + len(entry.history)
        if len(chunk) == CHUNK_MESSAGES or size >= CHUNK_BYTES:
            yield joined(chunk)
            chunk, size = [], 0
    if chunk:
        yield joined(chunk)


def _entries(source: IO[bytes], progress: OnProgress) -> Iterator[Entry]:
    headings: list[Heading] = []
    queues: set[str] = set()
    gates: set[str] = set()
    count = number = read = 0
    while text := source.readline(_LONGEST_LINE):
        number, read = number + 1, read + len(text)
        if not number % CHUNK_MESSAGES:
            progress(read, 0)
        try:
            if len(text) == _LONGEST_LINE:
                raise ValueError(f"It is longer than {_LONGEST_LINE // 2**20} MiB")
            try:
                line = decode_line(text)
            except DecodeError:
                # Files may be joined, so each line may be the first of one.
                if not (text := text.removeprefix(codecs.BOM_UTF8).strip()):
                    continue
                if not headings or b'"workline_export"' in text:
                    headings.append(_heading(text))
                    continue
                line = decode_line(text)
            if not headings:
                raise ValueError(f'It must be the heading, {{"workline_export":{VERSION}}}')
            entry = entry_of(line, queues)
            if entry.group in gates:
                raise ValueError("It comes after its group's `then`, which must be last")
        except (ValueError, RecursionError) as error:
            raise UsageError(
                f"Line {number} can't be imported: {str(error).rstrip('.'):.300}. "
                "Nothing was stored. Correct that, and import again."
            ) from None
        if entry.gate:
            gates.add(entry.id)
        count += 1
        yield entry
    _check_count(headings, count)


def _heading(text: bytes) -> Heading:
    try:
        heading = json.decode(text, type=Heading)
    except ValidationError as error:
        raise ValueError(f"It is not the heading that `workline export` writes ({error})") from None
    except ValueError as error:
        raise ValueError(f"It is not one line of JSON in UTF-8 ({error})") from None
    if heading.workline_export > VERSION:
        raise ValueError(
            f"The file has format {heading.workline_export}, and this workline reads up to "
            f"{VERSION}, so it needs an upgrade"
        )
    return heading


def _check_count(headings: list[Heading], count: int) -> None:
    if not headings:
        raise UsageError("The file is empty. Give one that `workline export` wrote.")
    stated = [heading.messages for heading in headings if heading.messages is not None]
    if len(stated) == len(headings) and sum(stated) != count:
        raise UsageError(
            f"The file has {count:,} messages, and its heading says {sum(stated):,}. Nothing was "
            'stored. Copy it again, or if it was edited, take "messages" out of the heading.'
        )
