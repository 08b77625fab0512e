"""The hardware and the versions that a run's figures belong to."""

import platform
import re
import sqlite3
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from benchmarks.environments import PEERS, python_for
from tests.support.servers import MissingProgram, find_program

SERVERS = {
    "redis": (("redis-server", "valkey-server"), "--version"),
    "postgresql": (("postgres",), "--version"),
    "beanstalkd": (("beanstalkd",), "-v"),
}


def describe(contenders: set[str]) -> dict[str, Any]:
    """Describe this machine, its servers, and the peers among these contenders."""
    versions = {
        "workline": version("workline"),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
    }
    for name, (programs, option) in SERVERS.items():
        with suppress(MissingProgram):
            versions[name] = _version(find_program(*programs), option)
    return {
        "hardware": {
            "processor": _processor(),
            "cores": psutil.cpu_count(),
            "memory_gb": round(psutil.virtual_memory().total / 2**30),
            "system": f"{platform.system()} {platform.machine()}",
        },
        "versions": versions,
        "peers": {
            name: {
                "requirements": peer.requirements,
                "python": _version(python_for(name), "--version"),
                "settings": peer.settings,
            }
            for name, peer in PEERS.items()
            if name in contenders
        },
    }


def _version(*command: str) -> str:
    return str(re.findall(r"\d+(?:\.\d+)+", subprocess.check_output(command, text=True))[0])


def _processor() -> str:
    with suppress(OSError):
        if model := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return platform.processor()
