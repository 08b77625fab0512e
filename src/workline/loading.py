"""Finding the app that `MODULE:APP` names."""

import os
import sys
from importlib import import_module
from traceback import extract_tb

from workline.app import App
from workline.errors import UsageError, WorklineError


def load_app(target: str) -> App:
    """Import an app, and the modules that it includes. The current folder is searched first."""
    name, _, attribute = target.partition(":")
    name = name.removesuffix(".py").removeprefix("./").replace("/", ".")
    attribute = attribute or "app"
    if not all(f"{name}.{attribute}".split(".")):
        raise UsageError(f"{target!r} is not MODULE:APP. For `app` in shop.py, write shop:app.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        app: object = (module := import_module(name))
        for part in attribute.split("."):
            app = getattr(app, part, None)
        if isinstance(app, App):
            app.consumer()
            return app
    except WorklineError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(
                f"There is no module {name!r} in {os.getcwd()} or on the Python path. "
                "Run this in the folder that holds it, or correct the name."
            ) from None
        raise UsageError(f"Importing {name} failed{_place(error)}: {_summary(error)}") from error
    apps = [f"{name}:{key}" for key, value in vars(module).items() if isinstance(value, App)]
    cure = f"Did you mean {apps[0]}?" if apps else "Define one there: app = App()."
    raise UsageError(f"{name} has no App named {attribute!r}. {cure}")


def _place(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f" at {error.filename}:{error.lineno}"
    frames = [frame for frame in extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""


def _summary(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {text.rstrip('.')}. Fix that, and run this again."
