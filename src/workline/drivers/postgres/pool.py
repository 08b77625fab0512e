"""One process's links, and the tables that the first of them creates."""

import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import TypeVar

from psycopg import Error

from workline.drivers.postgres.address import Address
from workline.drivers.postgres.dialect import FORMAT_VERSION, Dialect
from workline.drivers.postgres.link import BEGIN, Link
from workline.drivers.postgres.locks import Contended, Locks
from workline.drivers.sql.tables import check_format
from workline.errors import BackendError

T = TypeVar("T")

_MOST_LINKS = 8
#: A link that has been idle this long is not trusted: a firewall may have dropped it in silence.
_STALE_SECONDS = 60.0
#: A serialization failure, a deadlock, and a resent claim that has overtaken the first one.
_CONFLICTS = ("40001", "40P01", "23505")
#: The schema or a table has been dropped, or the server ended a stalled transaction.
_UNDONE = ("3F000", "42P01", "25P03")


class Pool:
    """Lends links to threads."""

    def __init__(self, address: Address, dialect: Dialect) -> None:
        self._address = address
        self._dialect = dialect
        self._idle: list[tuple[Link, float]] = []
        self._places = threading.Semaphore(_MOST_LINKS)
        #: Names the server and database that the last new link reached.
        self.identity = ""

    def use(self, work: Callable[[Link], T], deadline: float) -> T:
        """Run a transaction on a link. It is run again only if it surely has not committed."""
        try:
            if not self._places.acquire(timeout=max(0.0, deadline - monotonic())):
                raise TimeoutError
            try:
                return self._insist(work, deadline)
            finally:
                self._places.release()
        except (Error, TimeoutError) as error:
            raise self._address.explain(error) from None

    def close(self) -> None:
        """Close the idle links."""
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def _insist(self, work: Callable[[Link], T], deadline: float) -> T:
        spare_links = 2
        while True:
            link = self._borrow(deadline)
            try:
                result = outlast_conflicts(work, link)
            except BaseException as error:
                link.close()
                self.close()  # What has befallen this link has likely befallen them all.
                if not (isinstance(error, Error) and _is_undone(error, link) and spare_links):
                    raise
                spare_links -= 1
            else:
                self._idle.append((link, monotonic()))
                return result

    def _borrow(self, deadline: float) -> Link:
        with suppress(IndexError):
            while True:
                link, since = self._idle.pop()
                if monotonic() - since < _STALE_SECONDS:
                    with suppress(Error):
                        link.check()
                        link.deadline, link.committing = deadline, False
                        return link
                link.close()
        link = Link(self._address.dial(deadline), deadline)
        try:
            self._prepare(link)
        except BaseException:
            link.close()
            raise
        return link

    def _prepare(self, link: Link) -> None:
        dialect, statements = self._dialect, self._dialect.statements
        survey = (statements["survey"], (dialect.name,))
        identity, encoding, _, has_tables = link.call([survey])[0]
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise BackendError(f"The database is in {encoding}. Give workline a UTF8 database.")
        if not has_tables:
            locks = Locks(dialect.name)
            locks.add(" schema", [""])
            wait = (statements["wait_for_locks"], locks.arrays())
            start = [BEGIN, (statements["settle_in"], (True,)), wait, survey]
            *_, has_schema, has_tables = link.call(start)[0]
            schema = {} if has_tables else dialect.schema()
            if has_schema:  # Even with IF NOT EXISTS, it takes a right that this user may lack.
                schema.pop("schema", None)
            link.commit([(sql.encode(), ()) for sql in schema.values()], [])
            link.committing = False
        check_format(link.call([(statements["version"], ())])[0][0], FORMAT_VERSION)
        self.identity = identity


def outlast_conflicts(work: Callable[[Link], T], link: Link) -> T:
    """Run a transaction again for as long as it gives way to others."""
    while True:
        try:
            return work(link)
        except (Contended, Error) as error:
            if isinstance(error, Error) and error.sqlstate not in _CONFLICTS:
                raise
        link.rollback()


def _is_undone(error: Error, link: Link) -> bool:
    broken = error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))
    return error.sqlstate in _UNDONE or (broken and not link.committing)
