"""`workline schema`."""

from typing import Annotated

import typer

from workline.app import App
from workline.cli.options import Namespace

Grant = Annotated[
    list[str] | None,
    typer.Option(metavar="ROLE", help="Also let this role send and work. It may be repeated."),
]
Redis = Annotated[
    bool, typer.Option("--redis", help="Print the Lua script that sends from another language.")
]


def schema(namespace: Namespace = None, grant: Grant = None, redis: Redis = False) -> None:
    """Print the SQL that creates the PostgreSQL tables, for an application that may not."""
    app = App("redis://" if redis else "postgresql://", namespace=namespace)  # It names the extra.
    if redis:
        from workline.drivers.redis.scripts import SEND

        print(SEND.source.decode())
        return
    from workline.drivers.postgres.dialect import Dialect

    dialect = Dialect(app.namespace)
    grants = [statement for role in grant or () for statement in dialect.grants(role)]
    print("\n\n".join(f"{statement};" for statement in [*dialect.schema().values(), *grants]))
