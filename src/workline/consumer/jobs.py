"""What a lane is given: a job, and the setting that all of a shift's jobs share."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct, field

from workline.consumer.board import Board
from workline.consumer.held import Held
from workline.drivers.base import Driver
from workline.handling.registry import Handler, Middleware
from workline.producer.packing import Packer


class Job(Struct, gc=False):
    """A handler and what to call it with: one message of a claim, or a batch of them."""

    handler: Handler
    held: Held
    index: int
    #: A lane may call the handler directly, with none of what `Call` adds.
    bare: bool
    #: The rest of the batch.
    more: Sequence[int] = ()


class Setting(Struct):
    """What all of a shift's calls share."""

    driver: Driver
    packer: Packer
    board: Board
    middleware: list[Middleware]
    #: Exceptions that interrupt the process, and are no failure of the handler that they hit.
    interrupts: tuple[type[BaseException], ...]
    state: Any = None
    #: Gives back the jobs that no lane has started.
    recall: Callable[[], None] = lambda: None
    pid: int = field(default_factory=os.getpid)
