"""What one run does. Its processes read it from their environment."""

import os
from pathlib import Path

from msgspec import Struct, json

#: The pace of a full run: 1,000,000 messages and 1,000 faults take three minutes.
MESSAGES_A_SECOND = 5600
FAULTS_A_SECOND = 5.6


class Plan(Struct, frozen=True, kw_only=True):
    """The size and the seed of a run."""

    folder: str
    seed: int
    #: How many sends must be confirmed.
    messages: int
    faults: int
    #: Both are spread evenly over this long.
    seconds: float
    lease: float = 1.0
    #: Added to each time in the promises, for one thread being kept waiting while others run.
    slack: float = 0.1
    #: The final drain is given up after this long with no progress.
    patience: float = 45.0
    #: The names of the message types to send, and of the faults to cause. None is all that fit.
    types: list[str] | None = None
    troubles: list[str] | None = None
    #: The name of a function in `sabotage`, which breaks the workers on purpose.
    sabotage: str | None = None

    @classmethod
    def inherited(cls):
        """The plan of the run that started this process."""
        return json.decode(os.environ["CHAOS_PLAN"], type=cls)

    @property
    def env(self):
        """The variable that hands it to a subprocess."""
        return {"CHAOS_PLAN": json.encode(self).decode()}

    def path(self, name):
        """A file of this run."""
        return Path(self.folder, name)
