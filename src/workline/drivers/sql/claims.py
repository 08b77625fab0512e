"""The claims table. A claim has a copy of its rows' columns, so settling needn't read them."""

from collections.abc import Sequence
from itertools import starmap

from msgspec import Struct, msgpack
from msgspec.structs import astuple

from workline.drivers.records import Claim, Piece
from workline.drivers.sql.tables import Stored, Tables


class ClaimRow(Struct, gc=False):
    """A row of the claims table."""

    token: str
    queue: str
    expires: float
    lifo: bool
    limited: bool
    #: What `pack` made of the rows that it still holds.
    packed: bytes

    def rows(self) -> list[Stored]:
        """Its rows in order of seq, without their history and data."""
        return list(starmap(Stored, msgpack.decode(self.packed)))

    def present(self, rows: Sequence[Stored]) -> Claim:
        """The claim as a driver returns it, given its whole rows in the order to handle them."""
        pieces = [Piece(row.seq, row.count, row.data, row.history) for row in rows]
        return Claim(self.token, self.queue, pieces, bool(self.lifo), bool(self.limited))

    def load(self, tables: Tables) -> Claim:
        """Like `present`, for one that was made earlier."""
        rows = tables.load(row.seq for row in self.rows())
        rows.sort(key=lambda row: (row.rank, -row.seq if self.lifo else row.seq))
        return self.present(rows)


def pack(rows: Sequence[Stored]) -> bytes:
    """Make a claim's list of rows."""
    return msgpack.encode(sorted([astuple(row)[:-2] for row in rows]))


def select_claims(tables: Tables, statement: str, *values: object) -> list[ClaimRow]:
    """Run a statement that returns rows of the claims table."""
    return list(starmap(ClaimRow, tables.run(statement, *values)))
