"""Sending a message without its class, from its name and its JSON."""

from typing import Any

from msgspec import Raw, ValidationError, json

from workline import units
from workline.errors import UsageError
from workline.message import KeyOption, Message


def read_value(text: str | bytes) -> Any:
    """Read a plain value."""
    return _decode(text, Any)


def read_message(name: str, text: str | bytes, keys: dict[KeyOption, list[str]]) -> Message:
    """Make a message of the type `name`, whose fields are the JSON object `text`.

    `keys` repeats its class's key option, since only the class knows that.
    """
    fields = _decode(text, dict[str, Raw])
    attributes = {field: f"field_{at}" for at, field in enumerate(fields)}
    key_fields = [field for listed in keys.values() for field in listed]
    for field in key_fields:
        if field not in fields:
            raise UsageError(
                f"The key {field!r} is not a field of the message. Add it to the JSON."
            )
    # Other fields stay as they are written, so that a decimal keeps its digits.
    values = [
        read_value(bytes(raw)) if field in key_fields else Raw(json.format(raw, indent=-1))
        for field, raw in fields.items()
    ]
    types = {attributes[field]: Any if field in key_fields else Raw for field in fields}
    make_class: Any = type(Message)
    try:
        kind = make_class(
            units.name(name, "message", longest=200),
            (Message,),
            {"__annotations__": types},
            rename={attribute: field for field, attribute in attributes.items()},
            **{option: [attributes[field] for field in listed] for option, listed in keys.items()},
        )
    except UsageError:
        raise
    except ValueError:
        raise UsageError(
            "A field's name has a quote, backslash or control character. Rename the field."
        ) from None
    message: Message = kind(*values)
    return message


def _decode(text: str | bytes, kind: Any) -> Any:
    try:
        return json.decode(text, type=kind)
    except ValidationError as error:
        problem = f"The JSON doesn't fit: {error}"
    except (ValueError, RecursionError) as error:
        problem = f"That is not one JSON value in UTF-8: {error}"
    raise UsageError(f"""{problem}. Write it like '{{"order_id": 1042}}'.""")
