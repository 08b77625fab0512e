"""Install the programs that the tests need and can't find: `python -m scripts.install_servers`.

Where that fails it carries on, and their tests are skipped. With CI set it fails.
"""

import os
import shlex
import shutil
import subprocess
import sys

from tests.support.servers import (
    BeanstalkdServer,
    MissingProgram,
    PgBouncer,
    PostgresServer,
    RedisServer,
    find_program,
)

#: By package manager, the commands that install. Package names go after the last.
COMMANDS = {
    "apt-get": [
        "apt-get update -qq",
        "env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends",
    ],
    "dnf": ["dnf install -y"],
    "apk": ["apk add"],
    "brew": ["brew install"],
}
#: By the names a program goes by, its package: under "" the usual one, then the exceptions.
PACKAGES = {
    RedisServer.programs: {"": "redis", "apt-get": "redis-server"},
    PostgresServer.programs: {"": "postgresql", "dnf": "postgresql-server"},
    PgBouncer.programs: {"": "pgbouncer"},
    BeanstalkdServer.programs: {"": "beanstalkd"},
    ("chromium", "chromium-browser", "google-chrome"): {"": "chromium"},
    ("openssl",): {"": "openssl"},
}


def missing():
    """Yield the names of each program that isn't installed."""
    for names in PACKAGES:
        try:
            find_program(*names)
        except MissingProgram:
            yield names


def install(manager, programs):
    """Run the package manager, showing each command first."""
    commands = [command.split() for command in COMMANDS[manager]]
    commands[-1] += [PACKAGES[names].get(manager, PACKAGES[names][""]) for names in programs]
    sudo = []
    if manager != "brew" and os.geteuid() != 0:
        if not shutil.which("sudo"):
            print(f"There is no sudo. As root, run: {shlex.join(commands[-1])}")
            return
        # With nobody at a terminal, a request for a password would wait for ever.
        sudo = ["sudo"] if sys.stdin.isatty() else ["sudo", "-n"]
    for command in commands:
        print("+", shlex.join(sudo + command), flush=True)
        subprocess.run(sudo + command, check=False)


def main():
    manager = next(filter(shutil.which, COMMANDS), None)
    if manager and (programs := list(missing())):
        listed = ", ".join(names[0] for names in programs)
        print(f"The tests need {listed}. Installing with {manager}.", flush=True)
        install(manager, programs)
    if listed := ", ".join(names[0] for names in missing()):
        if os.environ.get("CI"):
            sys.exit(f"Could not install {listed}, and CI must run every test.")
        print(f"Could not install {listed}. The tests that need them will be skipped.")


if __name__ == "__main__":
    main()
