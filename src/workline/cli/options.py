"""The options that several commands share, and the backend that they name."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated

import typer

from workline.app import App
from workline.errors import BackendError
from workline.urls import redact

Target = Annotated[
    str, typer.Argument(metavar="MODULE:APP", help="The app, such as shop:app.", show_default=False)
]
Url = Annotated[
    str | None,
    typer.Option(help="The backend. Default: $WORKLINE_URL, or else sqlite:///workline.db."),
]
Namespace = Annotated[
    str | None, typer.Option(help="Default: $WORKLINE_NAMESPACE, or else workline.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Queues = Annotated[
    list[str] | None,
    typer.Argument(metavar="[QUEUE]...", help="Default: all queues.", show_default=False),
]
OneQueue = Annotated[str, typer.Argument(metavar="QUEUE", show_default=False)]


@contextmanager
def connect(url: str | None, namespace: str | None, *, existing: bool = False) -> Iterator[App]:
    """An app on the backend that the options name. `existing` refuses to create an SQLite file."""
    from workline.operations.finding import absence

    with closing(App(url, namespace=namespace)) as app:
        if existing and (missing := absence(app.driver)):
            raise BackendError(missing)
        yield app


def hide_password() -> None:
    """If `--url` has a password, start again with it in the environment, where `ps` can't see."""
    words = sys.argv[1:]
    for at, word in enumerate(words):
        option, equals, url = word.partition("=")
        if option == "--url" and os.name == "posix":
            url = url if equals else "".join(words[at + 1 : at + 2])
            if redact(url) != url:
                launcher = sys.orig_argv[1 : len(sys.orig_argv) - len(words)]
                rest = words[:at] + words[at + (1 if equals else 2) :]
                environment = os.environ | {"WORKLINE_URL": url}
                os.execve(sys.executable, [sys.executable, *launcher, *rest], environment)
