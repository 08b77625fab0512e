"""`workline send`."""

import codecs
import sys
from contextlib import closing
from typing import Annotated

from typer import Argument, Context, Option

from workline.app import App
from workline.cli.options import AsJson, Namespace, OneQueue, Url
from workline.cli.output import print_json
from workline.errors import UsageError
from workline.message import KeyOption
from workline.units import parse_duration

KeyFields = Annotated[
    list[str] | None,
    Option(metavar="FIELD", help="As its class has it.", rich_help_panel="Keys"),
]
#: More than this is not read from stdin. It leaves room for the indentation of a full message.
_MOST_BYTES = 16 * 2**20


def send(
    context: Context,
    queue: OneQueue,
    body: Annotated[
        str, Argument(metavar="JSON", help="Its fields, or - to read them.", show_default=False)
    ],
    type_name: Annotated[
        str | None, Option("--type", help="The name of its type. Without one, it is a plain value.")
    ] = None,
    delay: Annotated[str | None, Option(metavar="DURATION", help="Hold it back this long.")] = None,
    priority: Annotated[int, Option(help="Higher runs first.")] = 0,
    expires_in: Annotated[
        str | None, Option(metavar="DURATION", help="Fail it if it hasn't started by then.")
    ] = None,
    header: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Repeat it for more.")
    ] = None,
    ordered_by: KeyFields = None,
    latest_by: KeyFields = None,
    unique_by: KeyFields = None,
    url: Url = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Send one message, signed with $WORKLINE_SECRET if that is set, and print its id."""
    from workline.operations.sending import read_message, read_value

    text = _read_stdin() if body == "-" else body
    wait = None if delay is None else parse_duration(delay)
    options: dict[KeyOption, list[str] | None]
    options = {"ordered_by": ordered_by, "latest_by": latest_by, "unique_by": unique_by}
    keys = {option: fields for option, fields in options.items() if fields}
    # A host of the commands, such as manage.py, gives its secret as the context's object.
    with closing(App(url, namespace=namespace, secret=context.obj)) as app:
        if type_name is not None:
            message_id = app.send(
                read_message(type_name, text, keys),
                queue=queue,
                delay=wait,
                priority=priority,
                expires_in=None if expires_in is None else parse_duration(expires_in),
                headers=dict(map(_read_header, header)) if header else None,
            )
        elif keys or header or expires_in:
            raise UsageError("A plain value has no key, header or expiry. Give --type.")
        else:
            message_id = app.queue(queue).put(read_value(text), delay=wait, priority=priority)
    if as_json:
        print_json({"id": message_id})
    else:
        print(message_id)


def _read_stdin() -> bytes:
    data = sys.stdin.buffer.read(_MOST_BYTES)
    if len(data) == _MOST_BYTES:
        raise UsageError("A message has at most 1 MiB. Store the data elsewhere and refer to it.")
    return data.removeprefix(codecs.BOM_UTF8)


def _read_header(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise UsageError(f"--header is {text!r}. Write it like tenant=acme.")
    return name, value
