"""The handlers that run tasks."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from inspect import iscoroutinefunction
from typing import Any

from asgiref.sync import sync_to_async
from django.tasks import TaskContext, TaskResultStatus
from django.tasks.signals import task_finished, task_started
from django.utils.json import normalize_json

from workline.consumer.endings import Raised, ending_for
from workline.errors import BackendError
from workline.handling.context import Context
from workline.integrations.django.tasks.records import (
    AnyResult,
    AnyTask,
    Attempts,
    Finished,
    TaskCall,
    as_enqueued,
    task_result,
)


def handler_for(task: AnyTask, cls: type[TaskCall]) -> Callable[..., Any]:
    """Make a plain or async handler, as the task's function is, for its class of message."""

    def plain(call: TaskCall, ctx: Context) -> Finished:
        run = _Run(task, call, ctx)
        arguments = run.start()
        try:
            value = normalize_json(task.func(*arguments, **call.kwargs))
        except Exception as error:
            run.fail(error)
            raise
        return run.succeed(value)

    async def awaited(call: TaskCall, ctx: Context) -> Finished:
        run = _Run(task, call, ctx)
        arguments = await sync_to_async(run.start)()
        try:
            value = normalize_json(await task.func(*arguments, **call.kwargs))
        except Exception as error:
            await sync_to_async(run.fail)(error)
            raise
        return await sync_to_async(run.succeed)(value)

    handler = awaited if iscoroutinefunction(task.func) else plain
    handler.__qualname__ = task.module_path
    handler.__annotations__["call"] = cls
    return handler


class _Run:
    """One attempt's records and signals."""

    def __init__(self, task: AnyTask, call: TaskCall, ctx: Context) -> None:
        self._task = as_enqueued(task, call)
        self._sender = type(self._task.get_backend())
        self._call = call
        self._ctx = ctx
        self._keep = call.__workline__.keep_result
        self._attempts = Attempts()

    def start(self) -> list[Any]:
        """Note the start, and return the function's positional arguments."""
        if self._keep and self._ctx.attempt > 1:
            with suppress(BackendError):
                self._attempts = Attempts.read(self._ctx.id)
        attempts, earlier = self._attempts, self._ctx.attempt - 1
        attempts.last_attempted_at = datetime.now(UTC)
        attempts.started_at = attempts.started_at or attempts.last_attempted_at
        # Django counts attempts by this list, so it has one id for each that was used up.
        known = [*attempts.worker_ids, *[""] * earlier][:earlier]
        attempts.worker_ids = [*known, f"{socket.gethostname()}:{os.getpid()}"]
        self._note()
        result = self._result(TaskResultStatus.RUNNING)
        task_started.send_robust(self._sender, task_result=result)
        context = [TaskContext(task_result=result)] if self._task.takes_context else []
        return [*context, *self._call.args]

    def succeed(self, value: object) -> Finished:
        self._attempts.finished_at = datetime.now(UTC)
        result = self._result(TaskResultStatus.SUCCESSFUL, value)
        # A receiver that raises must not make a task that has done its work run again.
        task_finished.send_robust(self._sender, task_result=result)
        return Finished(self._call, self._attempts, value)

    def fail(self, error: Exception) -> None:
        if not isinstance(ending := ending_for(error), Raised):
            return  # A snooze or a pause.
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        self._attempts.errors.append((path, ending.trouble.traceback))
        final = ending.rejected or self._ctx.is_last_attempt
        self._attempts.finished_at = datetime.now(UTC) if final else None
        self._note()
        if final:
            result = self._result(TaskResultStatus.FAILED)
            task_finished.send_robust(self._sender, task_result=result)

    def _note(self) -> None:
        if self._keep:
            # It is only a record: an outage must not use up the task's attempt.
            with suppress(BackendError):
                self._attempts.write(self._ctx.id, self._keep)

    def _result(self, status: TaskResultStatus, value: object = None) -> AnyResult:
        return task_result(self._task, self._ctx.id, status, self._call, self._attempts, value)
