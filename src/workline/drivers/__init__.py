"""Storage backends, all behind one interface: `workline.drivers.base.Driver`."""

from collections.abc import Sequence
from importlib import import_module

from workline.drivers.base import Driver
from workline.errors import UsageError
from workline.extras import needing
from workline.urls import redact

#: For each URL scheme, the module that has its `open_driver`, and the extra that it needs.
_BACKENDS = {
    "memory": ("memory", ""),
    "sqlite": ("sqlite", ""),
    "redis": ("redis", "redis"),
    "rediss": ("redis", "redis"),
    "unix": ("redis", "redis"),
    "redis+sentinel": ("redis", "redis"),
    "redis+cluster": ("redis", "redis"),
    "rediss+sentinel": ("redis", "redis"),
    "rediss+cluster": ("redis", "redis"),
    "postgresql": ("postgres", "postgres"),
    "postgres": ("postgres", "postgres"),
    "beanstalkd": ("beanstalkd", ""),
}


def open_driver(url: str, namespace: str) -> Driver:
    """Build the driver for a URL. It connects on first use."""
    scheme, separator, rest = url.strip().partition("://")
    scheme = scheme.lower()
    if not separator or scheme not in _BACKENDS:
        known = ", ".join(f"{scheme}://" for scheme in _BACKENDS)
        raise UsageError(f"Unknown URL scheme in {redact(url)!r}. Use one of {known}.")
    name, extra = _BACKENDS[scheme]
    with needing(extra, f"{scheme}://"):
        module = import_module(f"workline.drivers.{name}")
    driver: Driver = module.open_driver(f"{scheme}://{rest}", namespace)
    return driver


def open_shards(urls: Sequence[str], namespace: str) -> Driver:
    """Build one driver over independent servers of one kind."""
    from workline.drivers.shards import shard

    return shard([open_driver(url, namespace) for url in urls])
