"""Libraries that only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager

from workline.errors import UsageError


@contextmanager
def needing(extra: str, feature: str) -> Iterator[None]:
    """Import in here, so that a missing library raises a `UsageError` that says how to get it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{feature} needs the module {error.name!r}. Install workline[{extra}]: "
            f"in its checkout, run pip install '.[{extra}]'."
        ) from error
