"""Give each peer a virtual environment of its own, at a pinned version."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

CACHE = Path(__file__).parent / ".venvs"


class NotMeasured(Exception):
    """This machine lacks what a measurement needs; the rest of the run goes on."""


@dataclass(frozen=True)
class Peer:
    """What to install, the peer itself first, and the settings its adapter uses."""

    requirements: str
    settings: str
    oldest_python: int = 11


REDIS = "redis==8.2.1 hiredis==3.5.0"
UVLOOP = "uvloop==0.24.0"

PEERS = {
    "ardiq": Peer(f"ardiq==1.2.0 {UVLOOP}", "concurrency 256, no results, uvloop", 12),
    "blitzq": Peer(
        f"blitzq==1.1.0 {REDIS} {UVLOOP}",
        "reliable mode, concurrency 1000, batch 500, no results, uvloop",
        12,
    ),
    "celery": Peer(
        f"celery[redis]==5.7.0 {REDIS}", "solo pool, acks_late, prefetch 100, no results"
    ),
    "dramatiq": Peer(f"dramatiq==2.2.1 {REDIS}", "1 thread, prefetch 1000"),
    "greenstalk": Peer("greenstalk==2.1.1", "a loop of reserve and delete"),
    "huey": Peer(
        f"huey==3.6.1 {REDIS}",
        "1 thread, no results; Redis: acks; SQLite: 1 ms poll, not synced, not crash-safe",
    ),
    "litequeue": Peer("litequeue==0.14", "a loop of pop and done; not synced", 12),
    "persist-queue": Peer("persist-queue==1.1.0", "SQLiteAckQueue, a loop of get and ack"),
    "pgqueuer": Peer(f"pgqueuer==1.6.0 asyncpg==0.32.0 {UVLOOP}", "asyncpg, batch 1000, uvloop"),
    "rq": Peer(f"rq==3.1.0 {REDIS}", "SimpleWorker, no results"),
    "taskiq": Peer(
        f"taskiq==0.13.0 taskiq-redis==1.2.4 {REDIS} {UVLOOP}", "stream broker, 50 tasks, uvloop"
    ),
    "taskito": Peer("taskito==0.22.0", "64 workers, 1 ms poll, batch 100"),
}


@cache
def python_for(contender: str) -> str:
    """Return the interpreter that runs a contender, installing a peer on first use."""
    if contender not in PEERS:
        return sys.executable
    peer, home = PEERS[contender], CACHE / contender
    python, stamp = home / "bin" / "python", home / "requirements"
    if not (python.exists() and stamp.exists() and stamp.read_text() == peer.requirements):
        print(f"installing {peer.requirements}", file=sys.stderr)
        CACHE.mkdir(exist_ok=True)
        (CACHE / ".gitignore").write_text("*\n")
        base = _find_python(peer.oldest_python)
        subprocess.run([base, "-m", "venv", "--clear", home], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", *peer.requirements.split()], check=True
        )
        stamp.write_text(peer.requirements)
    return str(python)


def _find_python(minor: int) -> str:
    new_enough = f"import sys; sys.exit(sys.version_info < (3, {minor}))"
    for python in _interpreters(minor):
        if subprocess.run([python, "-c", new_enough], capture_output=True).returncode == 0:
            return python
    raise NotMeasured(f"needs Python 3.{minor} or later: put python3.{minor} on PATH")


def _interpreters(minor: int) -> Iterator[str]:
    """Our own interpreter comes first, so that a peer runs on the same one where it can."""
    yield sys.executable
    yield from filter(None, (shutil.which(f"python3.{n}") for n in range(minor, minor + 5)))
    if shutil.which("pyenv"):  # its shims refuse the versions that are not selected
        root = subprocess.check_output(["pyenv", "root"], text=True).strip()
        yield from map(str, sorted(Path(root).glob("versions/*/bin/python")))
