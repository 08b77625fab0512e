"""Testing an application's messages and handlers, with no server and no worker."""

from workline.integrations.testing.box import Box
from workline.integrations.testing.draining import Run, Unhandled

__all__ = ["Box", "Run", "Unhandled"]
