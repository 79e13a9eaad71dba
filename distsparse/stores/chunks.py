"""The store through which zarr reads and writes at a location, and which rides out an outage."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Self

from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from distsparse.stores import locations, urls
from distsparse.stores.outages import retrying_async


def chunk_store(location: str) -> Store:
    store: Store
    if locations.is_local(location):
        store = LocalStore(location)
    elif urls.is_web(location):
        from distsparse.stores.web import WebFileSystem

        store = FsspecStore(WebFileSystem(asynchronous=True), path=location)
    else:
        store = FsspecStore.from_url(location, {"use_listings_cache": False})
    return _PatientStore(store, location)


class _PatientStore(WrapperStore[Store]):
    def __init__(self, store: Store, location: str) -> None:
        super().__init__(store)
        self.location = location

    def __str__(self) -> str:
        return locations.public(self.location)

    __repr__ = __str__

    def _with_store(self, store: Store) -> Self:
        return type(self)(store, self.location)

    def with_read_only(self, read_only: bool = False) -> Self:
        return self._with_store(self._store.with_read_only(read_only))

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        return await self._retrying(self._store.get, key, prototype, byte_range)

    async def exists(self, key: str) -> bool:
        return await self._retrying(self._store.exists, key)

    async def set(self, key: str, value: Buffer) -> None:
        await self._retrying(self._store.set, key, value)

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        # zarr's own makes a hard link, which not every volume can.
        if not await self.exists(key):
            await self.set(key, value)

    async def delete(self, key: str) -> None:
        await self._retrying(self._store.delete, key)

    async def delete_dir(self, prefix: str) -> None:
        await self._retrying(self._store.delete_dir, prefix)

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        return self._listing(self._store.list_prefix, prefix)

    def list_dir(self, prefix: str) -> AsyncIterator[str]:
        return self._listing(self._store.list_dir, prefix)

    async def _listing(
        self, list_keys: Callable[[str], AsyncIterator[str]], prefix: str
    ) -> AsyncIterator[str]:
        async def whole() -> list[str]:
            return [key async for key in list_keys(prefix)]

        for key in await self._retrying(whole):
            yield key

    async def _retrying[Result](
        self, request: Callable[..., Awaitable[Result]], *arguments: Any
    ) -> Result:
        return await retrying_async(self.location, lambda: request(*arguments))
