"""The base class of messages, and what its class options mean."""

from functools import cached_property
from typing import Any, ClassVar, Literal, dataclass_transform

import msgspec

from workline import units
from workline.codec import VALUES, Codec
from workline.envelope import VALUE
from workline.errors import InvalidMessage, UsageError

KeyOption = Literal["ordered_by", "latest_by", "unique_by"]
_KEY_OPTIONS: tuple[KeyOption, ...] = ("ordered_by", "latest_by", "unique_by")
_INHERITED = ("queue", "priority", "keep_result", "unique_for", *_KEY_OPTIONS)


class Spec:
    """A message class's options, checked."""

    def __init__(self, cls: type[msgspec.Struct], name: str, options: dict[str, Any]) -> None:
        self.cls = cls
        self.options = options
        self.name = name
        self.queue = units.name(options.get("queue", "default"), "queue")
        self.priority = units.priority(options.get("priority", 0))
        self.keep_result = units.seconds(options.get("keep_result") or 0, "keep_result=")
        self.unique_for = units.seconds(options.get("unique_for") or 0, "unique_for=")

        given = [option for option in _KEY_OPTIONS if options.get(option) is not None]
        if len(given) > 1:
            raise UsageError(f"{name} has both {given[0]}= and {given[1]}=. Keep one of them.")
        self.key_option = given[0] if given else None
        fields = options[given[0]] if given else ()
        self.key_fields = tuple(fields) if isinstance(fields, tuple | list) else (fields,)
        if given and not (fields and all(f in cls.__struct_fields__ for f in self.key_fields)):
            raise UsageError(
                f"{name} has {given[0]}={fields!r}, but its fields are "
                f"{', '.join(cls.__struct_fields__) or 'none'}. Name one, or a tuple of them."
            )
        if self.unique_for and self.key_option != "unique_by":
            raise UsageError(f"{name} has unique_for= without unique_by=. Add unique_by=.")
        #: The options in use that not every backend has a place for.
        self.features: list[str] = [*given, *["keep_result"] * bool(self.keep_result)]

    @cached_property
    def codec(self) -> Codec:
        """Built on first use, when the classes that its annotations name exist."""
        return Codec(self.cls, self.name)


class _MessageType(msgspec.StructMeta):
    def __new__(
        mcs, title: str, bases: tuple[type, ...], body: dict[str, Any], /, **options: Any
    ) -> "_MessageType":
        name = options.pop("name", None)
        ours = {option: options.pop(option) for option in _INHERITED if option in options}
        options = {"frozen": True, "forbid_unknown_fields": True} | options
        try:
            cls: Any = super().__new__(mcs, title, bases, body, **options)
        except TypeError as error:
            if "keyword argument" not in str(error):
                raise
            raise UsageError(
                f"{title} has a class option that doesn't exist ({error}). "
                f"Choose from name, {', '.join(_INHERITED)}."
            ) from None
        inherited = dict(cls.__workline__.options) if hasattr(cls, "__workline__") else {}
        if ours.keys() & _KEY_OPTIONS:
            inherited |= dict.fromkeys((*_KEY_OPTIONS, "unique_for"))
        if name is None and title.isidentifier():
            name = title
        else:
            name = units.name(title if name is None else name, "message", longest=200)
        cls.__workline__ = Spec(cls, name, inherited | ours)
        made: _MessageType = cls
        return made


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Message(msgspec.Struct, metaclass=_MessageType, frozen=True):
    """A typed, immutable message. Subclass it and annotate the fields, as for a dataclass.

        class SendReceipt(Message, queue="email"):
            order_id: int
            email: str

    The class options, which subclasses inherit except for `name`:

    - `queue="default"` and `priority=0`: where it goes. Higher priority runs first.
    - `name=`: its name on the wire. The default is the class's name without its module.
    - `ordered_by="field"`: a queue's messages with one key run one at a time, in the order sent.
    - `latest_by="field"`: the same, and a new message replaces a waiting one of its type and key.
    - `unique_by="field"`: while one of its type and key is waiting or running, and for
      `unique_for=` after it succeeds, another send returns that one's id.
    - `keep_result=`: how long `App.result` can give its return value.

    A class has at most one of the three key options, which may name a tuple of fields.
    """

    __workline__: ClassVar[Spec]


#: The type of a `Queue`'s values.
PLAIN_VALUE = Spec(Message, VALUE, {})
PLAIN_VALUE.codec = VALUES


def spec_of(cls: type) -> Spec:
    """Return the options of a class whose instance is being sent."""
    if issubclass(cls, Message):
        return cls.__workline__
    if issubclass(cls, _MessageType):
        raise InvalidMessage(
            "Can't send a class. Call it, and send that instance of a Message subclass."
        )
    raise InvalidMessage(
        f"Can't send a {cls.__name__}. Send an instance of a Message subclass, "
        "or use Queue.put for a plain value."
    )
