"""workline's pytest plugin.

pytest loads it in every run, so it stands outside the package, which only its fixture imports.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from workline.integrations.testing import Box


@pytest.fixture
def workline() -> Iterator[Callable[..., "Box"]]:
    """`box = workline(app)` moves an app onto a fresh backend in memory, for this test."""
    from workline.integrations.testing import Box

    with ExitStack() as stack:
        yield lambda app, **options: stack.enter_context(Box(app, **options))
