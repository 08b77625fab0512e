"""Every kind of backend that the shared tests run on. Each module here lists some."""

from importlib import import_module
from pkgutil import iter_modules

KINDS = [
    kind
    for module in iter_modules(__path__)
    for kind in import_module(f"{__name__}.{module.name}").KINDS
]
