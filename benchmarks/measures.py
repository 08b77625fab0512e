"""The measurements. Each takes a trial and returns figures, by the names in `rows.FIGURES`."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import redis

from benchmarks.job import Job
from benchmarks.trial import Probe, Trial
from benchmarks.workloads import ideal_rate

Figures = dict[str, Any]
MB = 1e6


def throughput(trial: Trial) -> Figures:
    """Fill a queue, then start one worker and time it from its first handler call to its last."""
    job = trial.job
    if "drain" not in trial.wanted and "of ideal" not in trial.wanted:
        return {"send": trial.run("fill").figure("send")}
    if job.backend == "memory":
        producer = worker = trial.start("fill", "work")
    else:
        producer, worker = trial.run("fill"), trial.start("work")
    figures = {"drain": _drain_rate(worker, job), "send": producer.figure("send")}
    if job.workload:
        ideal = ideal_rate(job.workload, job.count, job.concurrency or 1)
        figures["of ideal"] = 100 * figures["drain"] / ideal
    return figures


def operation(trial: Trial) -> Figures:
    """Run the adapter's function that the job names, which times itself."""
    return {"rate": trial.run(trial.job.way).figure("rate")}


def pick_up(trial: Trial, **changes: Any) -> Figures:
    """The median time from just before a send until an idle worker's handler starts."""
    count = changes.pop("count", trial.job.count)
    with _idle_worker(trial, **changes) as worker:
        trial.run("trickle", way="send", count=count, **changes)
        return {"pick-up": median(worker.figures("delay", 1 + count)[1:]) / 1e6}


def footprint(trial: Trial) -> Figures:
    """The Redis memory that is freed by deleting the waiting messages, for each of them."""
    with redis.Redis.from_url(trial.job.url) as client:

        def freed() -> int:
            full = client.info("memory")["used_memory"]
            client.flushall()
            return int(full - client.info("memory")["used_memory"])

        freed()  # Redis allocates statistics for a command at its first use
        trial.run("fill")
        return {"bytes": freed() / trial.job.count}


def at_size(trial: Trial) -> Figures:
    """Pick-up, `stats()`, drain and worker memory, all beside one load of ballast."""
    figures = {"stats": trial.run("add_ballast", "time_stats").figure("stats")}
    # A worker is idle only if its own queue has nothing ready.
    figures |= pick_up(
        trial, count=100, feature="side queue" if trial.job.ballast_state == "ready" else ""
    )
    drains, memory = [], []
    for _ in range(3):
        trial.run("fill")
        with trial.start("work") as worker:
            drains.append(_drain_rate(worker, trial.job))
            memory.append(_memory(worker))
    return figures | {"drain": median(drains), "memory": median(memory)}


def idle(trial: Trial) -> Figures:
    """What a worker and its supervisor use while there is nothing to do."""
    worker = _idle_worker(trial)
    time.sleep(1)
    before = _cpu_seconds(worker)
    time.sleep(trial.job.seconds)
    cpu = 100 * (_cpu_seconds(worker) - before) / trial.job.seconds
    supervisor, child = (process.memory_info().rss / MB for process in _family(worker))
    return {"cpu": cpu, "memory": child, "supervisor memory": supervisor}


def import_time(trial: Trial) -> Figures:
    """How long a new interpreter takes to import what an application starts with."""
    script = (
        "from time import perf_counter as now; start = now();"
        "from workline import App, Message; print(now() - start)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", script]) for _ in range(9)]
    return {"import": 1000 * median(map(float, runs))}


def soak(trial: Trial) -> Figures:
    """Sample a worker under steady load, and compare the last quarter's peaks with the second's."""
    job = trial.job
    trial.run("fill", count=1)
    worker = trial.start("work")
    worker.figure("first")
    producer = trial.start("steady")
    samples: dict[str, list[float]] = {"memory": [], "descriptors": [], "storage": []}
    while producer.running and worker.running:
        samples["memory"].append(_memory(worker))
        samples["descriptors"].append(sum(process.num_fds() for process in _family(worker)))
        if job.backend != "beanstalkd":  # it stores nothing but the jobs themselves
            samples["storage"].append(_stored_bytes(job) / MB)
        time.sleep(job.seconds / 120)
    figures: Figures = {"drain": _drain_rate(worker, job), "samples": samples}
    producer.finish()
    for name, series in samples.items():
        if quarter := len(series) // 4:
            early, late = max(series[quarter : 2 * quarter]), max(series[-quarter:])
            figures[f"{name} growth"] = 100 * (late / early - 1)
    return figures


def _drain_rate(worker: Probe, job: Job) -> float:
    if job.trace:
        first, *_, last = sorted(worker.figures("call", job.count))
    else:
        first, last = worker.figure("first"), worker.figure("last")
    return (job.count - 1) / (last - first) * 1e9


def _idle_worker(trial: Trial, **changes: Any) -> Probe:
    """Start a worker, and know by one handled message that it is up."""
    trial.run("fill", way="send", count=1, **changes)
    worker = trial.start("work", trace=True, **changes)
    worker.figure("call")
    return worker


def _family(worker: Probe) -> list[psutil.Process]:
    return [psutil.Process(worker.pid), *worker.children()]


def _memory(worker: Probe) -> float:
    """The resident megabytes of the largest of its processes."""
    return max(process.memory_info().rss for process in _family(worker)) / MB


def _cpu_seconds(worker: Probe) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in _family(worker))


def _stored_bytes(job: Job) -> int:
    if job.backend == "sqlite":
        return sum(file.stat().st_size for file in Path(job.path).parent.iterdir())
    if job.backend == "redis":
        with redis.Redis.from_url(job.url) as client:
            return int(client.info("memory")["used_memory"])
    import psycopg  # an extra, which the other backends do without

    with psycopg.connect(job.url) as connection:
        [(size,)] = connection.execute("SELECT pg_database_size(current_database())")
        return int(size)
