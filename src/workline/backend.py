"""A driver, together with what this process adds to it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from workline.drivers.base import Driver
from workline.envelope import Signer
from workline.errors import WorklineError
from workline.producer.packing import Packer, Parcel
from workline.producer.writer import Writer, stored_ids
from workline.system.forks import PerProcess


class Backend:
    """What an app, its queues and its consumers share."""

    def __init__(self, driver: Driver, signer: Signer | None, lease: float) -> None:
        self.signer = signer
        self.lease = lease
        self.use(driver)

    def use(self, driver: Driver) -> None:
        """Go on with another driver."""
        self.driver = driver
        driver.expect_lease(self.lease)
        self.packer = Packer(driver, self.signer)
        self._writer = PerProcess(lambda: Writer(driver))

    def store(self, parcel: Parcel, connection: object = None) -> list[str]:
        """Store a parcel atomically, within the caller's transaction if there is a connection."""
        if connection is None:
            return self._writer.get().write(parcel)
        return stored_ids(parcel, self.driver.put_within(connection, parcel.entries))

    async def astore(self, parcel: Parcel, connection: object = None) -> list[str]:
        """Like `store`, for an event loop."""
        if connection is None:
            return await self._writer.get().awrite(parcel)
        return stored_ids(parcel, await self.driver.aput_within(connection, parcel.entries))

    def store_all(self, parcels: Iterable[Parcel], connection: object = None) -> list[str]:
        """Store parcels one after another."""
        with _collecting() as ids:
            for parcel in parcels:
                ids += self.store(parcel, connection)
        return ids

    async def astore_all(self, parcels: Iterable[Parcel], connection: object = None) -> list[str]:
        """Like `store_all`, for an event loop."""
        with _collecting() as ids:
            for parcel in parcels:
                ids += await self.astore(parcel, connection)
        return ids


@contextmanager
def _collecting() -> Iterator[list[str]]:
    ids: list[str] = []
    try:
        yield ids
    except Exception as error:
        if ids:
            error.add_note(f"The first {len(ids):,} were stored before this.")
        if isinstance(error, WorklineError):
            error.sent = ids
        raise
