"""What is stored of a task, and the `TaskResult` that Django's users see of it."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from django.conf import settings
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.utils import timezone
from msgspec import Struct, json

from workline.integrations.django.project import app
from workline.message import Message

if TYPE_CHECKING:  # Only the stubs are generic.
    AnyTask = Task[..., Any]
    AnyResult = TaskResult[..., Any]
else:
    AnyTask, AnyResult = Task, TaskResult

P = ParamSpec("P")
R = TypeVar("R")

_NOTE = "django-task"


class TaskCall(Message):
    """A call of a task. Each task has a subclass of its own, named after its path."""

    args: list[Any]
    kwargs: dict[str, Any]
    enqueued_at: datetime
    backend: str
    queue_name: str
    priority: int
    run_after: datetime | None


class Attempts(Struct, omit_defaults=True):
    """A call's runs so far. It is a note beside the message, which itself never changes."""

    started_at: datetime | None = None
    last_attempted_at: datetime | None = None
    finished_at: datetime | None = None
    worker_ids: list[str] = []
    #: The path of each exception's class, and its traceback.
    errors: list[tuple[str, str]] = []

    @classmethod
    def read(cls, id: str) -> "Attempts":
        """Return what is noted for a message."""
        return json.decode(app.driver.notes(_NOTE, id).get(id, b"{}"), type=cls)

    def write(self, id: str, keep: float) -> None:
        """Note it for a message."""
        app.driver.note(_NOTE, id, json.encode(self), keep)


class Finished(Struct):
    """What a task's handler returns, and so what is kept in one step with the ack."""

    call: TaskCall
    attempts: Attempts
    value: Any


def task_result(
    task: "Task[P, R]",
    id: str,
    status: TaskResultStatus,
    call: TaskCall,
    attempts: Attempts,
    value: object = None,
) -> "TaskResult[P, R]":
    """Put a call's records in Django's terms."""
    result = TaskResult(
        task=task,
        id=id,
        status=status,
        enqueued_at=shown(call.enqueued_at),
        started_at=shown(attempts.started_at),
        last_attempted_at=shown(attempts.last_attempted_at),
        finished_at=shown(attempts.finished_at),
        args=call.args,
        kwargs=call.kwargs,
        backend=call.backend,
        errors=[TaskError(exception_class_path=p, traceback=text) for p, text in attempts.errors],
        worker_ids=list(attempts.worker_ids),
    )
    object.__setattr__(result, "_return_value", value)  # As Django's own backends do.
    return result


def as_enqueued(task: AnyTask, call: TaskCall) -> AnyTask:
    """Return a task with the options that a call was enqueued with."""
    return task.using(
        priority=call.priority,
        queue_name=call.queue_name,
        run_after=shown(call.run_after),
        backend=call.backend,
    )


def shown(moment: datetime | None) -> datetime | None:
    """Times are stored with a zone. A project without USE_TZ expects them in its local time."""
    return moment if moment is None or settings.USE_TZ else timezone.make_naive(moment)
