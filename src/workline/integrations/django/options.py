"""Reading the WORKLINE setting."""

import os
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote, urlencode

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

#: Entries of a PostgreSQL database's OPTIONS that are Django's or psycopg's, and not libpq's.
_NOT_LIBPQ = {
    *("assume_role", "isolation_level", "pool", "server_side_binding"),
    *("context", "cursor_factory", "prepare_threshold", "row_factory"),
}


def checked(given: Mapping[str, Any], known: Collection[str], where: str) -> dict[str, Any]:
    """Return a setting's entries with their keys in lower case, if all are known."""
    if unknown := [key for key in given if str(key).upper() not in known]:
        raise ImproperlyConfigured(
            f"{where} has no option {unknown[0]!r}. Choose from {', '.join(known)}."
        )
    return {key.lower(): value for key, value in given.items()}


def read() -> tuple[dict[str, Any], str | None]:
    """Return the arguments of the project's `App`, and the database that holds its queues."""
    known = ("URL", "DATABASE", "NAMESPACE", "SECRET", "LEASE", "INCLUDE")
    options = checked(getattr(settings, "WORKLINE", {}), known, "The WORKLINE setting")
    alias = options.pop("database", None)
    if alias and options.get("url"):
        raise ImproperlyConfigured("The WORKLINE setting has both URL and DATABASE. Keep one.")
    if not alias and (options.get("url") or os.environ.get("WORKLINE_URL", "").strip()):
        return options, None
    alias = alias or DEFAULT_DB_ALIAS
    return options | {"url": url_of(connections[alias])}, alias


def url_of(database: BaseDatabaseWrapper) -> str:
    """Write one of Django's databases as workline's URL."""
    about = database.settings_dict
    if database.vendor == "sqlite":
        in_memory = database.is_in_memory_db()  # type: ignore[attr-defined]
        return "memory://" if in_memory else f"sqlite:///{quote(str(about['NAME']))}"
    if database.vendor != "postgresql":
        raise ImproperlyConfigured(
            f"The database {database.alias!r} can't hold queues: only SQLite and PostgreSQL can. "
            "Name a backend, as in WORKLINE = {'URL': 'redis://localhost'}."
        )
    user, password, name = (quote(str(about[key]), safe="") for key in ("USER", "PASSWORD", "NAME"))
    login = f"{user}:{password}@" if password else user and f"{user}@"
    extras = {key: value for key, value in about["OPTIONS"].items() if key not in _NOT_LIBPQ}
    if role := about["OPTIONS"].get("assume_role"):
        extras["options"] = f"{extras.get('options', '')} -c role={role}".strip()
    place = {key.lower(): about[key] for key in ("HOST", "PORT") if about[key]}
    return f"postgresql://{login}/{name}?{urlencode(place | extras, quote_via=quote)}".rstrip("?")
