"""Keeping Django's database connections sound in a worker, as a request's start and end would."""

import asyncio
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from asgiref.sync import SyncToAsync
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from workline.app import App
from workline.handling.context import Context
from workline.message import Message

#: The handlers that are running on the event loop, which share one connection to each database.
_on_loop: set[Context] = set()
#: A parent's pools and connections. Its child keeps them unused, so that no finalizer closes them.
_inherited: list[object] = []


def look_after(app: App) -> None:
    """Renew stale connections around each of an app's handlers, and share none with a child."""
    app.registry.middleware.insert(0, _renewing)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_close_idle, after_in_child=_start_afresh)


@contextmanager
def _renewing(message: Message, ctx: Context) -> Iterator[None]:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        around = _in_this_thread()
    else:
        around = _in_the_orm_thread(ctx)
    with around:
        yield


@contextmanager
def _in_this_thread() -> Iterator[None]:
    _renew()
    try:
        yield
    finally:
        _renew()


@contextmanager
def _in_the_orm_thread(ctx: Context) -> Iterator[None]:
    """Async code queries through one thread, which takes this before the handler's first query."""
    SyncToAsync.single_thread_executor.submit(_renew, shared=bool(_on_loop))
    _on_loop.add(ctx)
    try:
        yield
    finally:
        _on_loop.remove(ctx)


def _renew(shared: bool = False) -> None:
    for connection in _idle():
        # Another handler may have a cursor open on it, so its age is no reason to close it.
        if not shared or (connection.errors_occurred and _is_broken(connection)):
            connection.close_if_unusable_or_obsolete()


def _is_broken(connection: BaseDatabaseWrapper) -> bool:
    return connection.connection is not None and not connection.is_usable()


def _idle() -> list[BaseDatabaseWrapper]:
    """This thread's connections, but for those that a test holds in a transaction."""
    return [each for each in connections.all(initialized_only=True) if not each.in_atomic_block]


def _close_idle() -> None:
    # Before the fork, since a child may not even close its parent's connection to SQLite.
    for connection in _idle():
        if connection.connection is not None:
            connection.close()


def _start_afresh() -> None:
    _on_loop.clear()
    SyncToAsync.single_thread_executor = ThreadPoolExecutor(1)  # Its thread has not come along.
    for connection in connections.all():
        pools = getattr(connection, "_connection_pools", {})
        _inherited.extend(pools.values())
        pools.clear()
        if connection.connection is not None and not connection.in_atomic_block:
            # From an event loop, `_close_idle` can't see what its thread had opened before.
            _inherited.append(connection.connection)
            connection.connection = None
