"""Declaring, enqueueing and looking up tasks."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.db import connections
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone
from django.utils.json import normalize_json

from workline import units
from workline.claims.verdicts import Backoff
from workline.errors import MessageFailed, NoResult, NotFinished, UsageError
from workline.integrations.django import options, project
from workline.integrations.django.project import app
from workline.integrations.django.tasks.records import (
    AnyResult,
    AnyTask,
    Attempts,
    Finished,
    P,
    R,
    TaskCall,
    as_enqueued,
    task_result,
)
from workline.integrations.django.tasks.running import handler_for
from workline.units import Duration

_HANDLER_OPTIONS = ("max_attempts", "backoff", "timeout", "isolate")
#: Django promises its tasks no retry, so they have none unless they ask.
_DEFAULTS = {"max_attempts": 1, "keep_result": 24 * 3600}
_STATUSES = {"claimed": TaskResultStatus.RUNNING, "failed": TaskResultStatus.FAILED}

#: By path, the tasks that this process's own code has declared. No other is ever looked for.
_declared: dict[str, tuple[AnyTask, type[TaskCall]]] = {}
_declaring = threading.Lock()


@dataclass(frozen=True, slots=True, kw_only=True)
class WorklineTask(AnyTask):
    """A task, which from Django 6.1 may have a handler's options: `@task(max_attempts=5)`."""

    max_attempts: int | None = None
    backoff: Backoff | None = None
    timeout: Duration | None = None
    isolate: bool | None = None
    keep_result: Duration | None = None


class Backend(BaseTaskBackend):
    """Sends tasks as messages of the project's app."""

    task_class = WorklineTask
    supports_defer = True
    supports_async_task = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        known = [option.upper() for option in (*_HANDLER_OPTIONS, "keep_result")]
        self._defaults = _DEFAULTS | options.checked(self.options, known, f"TASKS[{alias!r}]")
        self.supports_get_result = bool(self._defaults["keep_result"])

    def validate_task(self, task: AnyTask) -> None:
        """Check a task. Django calls this as `@task` runs, which is how workers learn of it."""
        super().validate_task(task)
        try:
            units.name(task.queue_name, "queue")
            with _declaring:
                if task.module_path not in _declared:
                    _declared[task.module_path] = task, self._declare(task)
        except UsageError as error:
            raise InvalidTask(f"{task.module_path}: {error}") from None

    def enqueue(
        self, task: "Task[P, R]", args: list[Any], kwargs: dict[str, Any]
    ) -> "TaskResult[P, R]":
        """Store a call. If the queues are in the database, it joins the open transaction."""
        self.validate_task(task)
        args, kwargs = json.loads(json.dumps(normalize_json([args, kwargs])))
        at = task.run_after
        if at and timezone.is_naive(at):
            at = timezone.make_aware(at)
        queue, priority = task.queue_name, int(task.priority)
        cls = _declared[task.module_path][1]
        call = cls(args, kwargs, datetime.now(UTC), self.alias, queue, priority, at)
        id = app.send(call, queue=queue, priority=priority, at=at, connection=_transaction())
        result = task_result(task, id, TaskResultStatus.READY, call, Attempts())
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> AnyResult:
        """Look up a call of a task that this process has imported."""
        if not self.supports_get_result:
            raise NotImplementedError(f"TASKS[{self.alias!r}] keeps no results. Set KEEP_RESULT.")
        try:
            with suppress(NotFinished, MessageFailed):
                app.result(result_id)  # For an unknown id, `status` would search the backlog.
            status = app.status(result_id)
            if status.name not in _declared:
                raise TaskResultDoesNotExist(result_id)
            kept = app.result(result_id) if status.state == "done" else None
        except (NoResult, UsageError) as error:
            raise TaskResultDoesNotExist(str(error)) from None
        if kept:
            finished = msgspec.convert(kept, Finished)
            call, attempts, value = finished.call, finished.attempts, finished.value
            state = TaskResultStatus.SUCCESSFUL
        else:
            state = _STATUSES.get(status.state, TaskResultStatus.READY)
            call, value = msgspec.convert(status.value, TaskCall), None
            attempts = Attempts.read(result_id)
            if state != TaskResultStatus.FAILED:
                attempts.finished_at = None  # Someone has retried it.
            elif not attempts.finished_at:  # It crashed or timed out, or its note has expired.
                why = f"{status.error}\n{status.traceback or ''}".strip()
                attempts.errors.append(("workline.errors.MessageFailed", why))
        task = as_enqueued(_declared[status.name][0], call)
        return task_result(task, result_id, state, call, attempts, value)

    def _declare(self, task: AnyTask) -> type[TaskCall]:
        own = {name: getattr(task, name, None) for name in (*_HANDLER_OPTIONS, "keep_result")}
        chosen: dict[str, Any] = self._defaults | {k: v for k, v in own.items() if v is not None}
        about = {"name": task.module_path, "queue": task.queue_name}
        make: Any = type(TaskCall)
        keep = chosen.pop("keep_result")
        cls: type[TaskCall] = make(task.name, (TaskCall,), {}, keep_result=keep, **about)
        app.handler(handler_for(task, cls), **chosen)
        return cls


def _transaction() -> object:
    """Django's connection, if it has a transaction open on the database that holds the queues."""
    connection = connections[project.database] if project.database else None
    return connection if connection and connection.in_atomic_block else None
