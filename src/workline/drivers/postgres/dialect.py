"""The statements and the schema of a namespace, as PostgreSQL reads them."""

import re
from functools import cache
from hashlib import sha256
from itertools import count
from pathlib import Path

from workline.drivers.sql.tables import parse_statements, read_statements

FORMAT_VERSION = 1
#: The most messages that one row can hold.
LONGEST_RUN = 2**16

_FOLDER = Path(__file__).parent
_LONGEST_NAME = 63
_NOTATION = {
    "IN $EACH": "= ANY (?)",
    "$LOCK": "FOR UPDATE",
    "$SEQ": "(seq + 0)",
    "$IN_ORDER": "count > 0 AND state <> 'c'",
    "$BY_DUE": "state = 'd' AND due > 0",
    "$NOW": "date_part('epoch', clock_timestamp())",
    "$LONGEST_RUN": str(LONGEST_RUN),
    "$IDENTITY": "(SELECT system_identifier FROM pg_control_system()) || ' ' || current_database()",
    # A stronger setting, such as remote_apply, is kept.
    "$SYNCHRONOUS": "coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on')",
    "$UNPACKED": """jsonb_to_recordset(?) AS sent (
        seq bigint, queue text, state text, rank bigint, count integer, since float8, due float8,
        id text, key text, slot text, hold float8, "group" text, gate boolean, history text,
        data text)""",
    # Truncating a table would lock out every send and claim.
    "$CHURN": "autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000,\n"
    "    vacuum_truncate = false, toast.vacuum_truncate = false",
}


class Dialect:
    """One namespace's SQL."""

    def __init__(self, namespace: str) -> None:
        # A schema named like a role, as "workline" may well be, would become that role's default.
        name = "_workline" if namespace == "workline" else f"_workline_{namespace}"
        if len(name) > _LONGEST_NAME:
            name = f"{name[:46]}~{sha256(name.encode()).hexdigest()[:16]}"
        #: The name of its schema, and of its channel for wake-ups.
        self.name = name

    @property
    def statements(self) -> dict[str, bytes]:
        """The engine's statements and the driver's, by name."""
        return _statements(self.name)

    def schema(self) -> dict[str, str]:
        """The statements that create it, in order."""
        return _translate((_FOLDER / "schema.sql").read_text(encoding="utf-8"), self.name)

    def grants(self, role: str) -> list[str]:
        """The statements that let a role use it."""
        schema, grantee = _quoted(self.name), _quoted(role)
        return [
            f"GRANT USAGE ON SCHEMA {schema} TO {grantee}",
            f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {grantee}",
            f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO {grantee}",
            f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {schema} TO {grantee}",
        ]


@cache
def _statements(name: str) -> dict[str, bytes]:
    statements = _translate(read_statements(_FOLDER), name)
    return {key: _numbered(sql).encode() for key, sql in statements.items()}


def _translate(text: str, name: str) -> dict[str, str]:
    schema = _quoted(name)
    text = re.sub(r' INDEXED BY "[^"]+"', "", text)
    text = re.sub(r'"@(\w+)"', rf"{schema}.\1", text)
    return parse_statements(text, _NOTATION | {"$SCHEMA": schema, "$CHANNEL": name})


def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?(\d*)", lambda found: f"${found[1] or next(numbers)}", sql)


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
