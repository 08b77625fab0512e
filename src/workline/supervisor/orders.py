"""What `workline worker` was asked to do."""

from msgspec import Struct

from workline.consumer.until import Until
from workline.logs import LogFormat


class Orders(Struct, frozen=True, kw_only=True):
    """The supervisor's options. A spawned worker builds itself from them alone."""

    #: The app, as MODULE:APP.
    target: str
    queues: list[str] | None = None
    workers: int = 1
    #: If given, it scales between `workers` and this many.
    most_workers: int | None = None
    #: How long a worker must have been needless before scaling retires it.
    retire_after: float = 30.0
    concurrency: int | None = None
    #: The limits of each worker. At any but `empty`, it is replaced.
    until: Until = Until()
    #: How long running handlers may go on after SIGTERM.
    grace: float = 25.0
    #: The host and port for health checks and metrics.
    http: tuple[str, int] | None = None
    reload: bool = False
    log_format: LogFormat | None = None
    #: "fork" or "spawn". None picks the one that is safe on this system.
    start_method: str | None = None
