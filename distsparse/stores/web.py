"""Reading over HTTP, from the locations that `locations.absolute` makes of URLs.

fsspec's own file system reports most failures as a missing file, and re-encodes a query string,
which breaks its signature.
"""

from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import aiohttp
import yarl
from fsspec.implementations.http import HTTPFileSystem

from distsparse.errors import without_secrets
from distsparse.stores.outages import is_passing
from distsparse.stores.urls import restore_query

_LEFT_AS_TYPED = "%/:?@!$&'()*+,;=[]"


class WebFileSystem(HTTPFileSystem):
    def __init__(self, **options: Any) -> None:
        # A link may lead on to a presigned one.
        super().__init__(client_kwargs={"requote_redirect_url": False}, **options)

    def encode_url(self, url: str) -> yarl.URL:
        restored = restore_query(url)
        if restored == url:
            return yarl.URL(url)
        return yarl.URL(quote(restored, safe=_LEFT_AS_TYPED), encoded=True)

    def _raise_not_found_for_status(self, response: aiohttp.ClientResponse, url: str) -> None:
        try:
            response.raise_for_status()
        except aiohttp.ClientResponseError as error:
            raise _translated(error, url) from None

    async def _info(self, url: str, **options: Any) -> dict[str, Any]:
        try:
            return await super()._info(url, **options)
        except FileNotFoundError as error:
            raise _translated(error.__cause__ or error, url) from None

    async def _exists(self, path: str, strict: bool = False, **options: Any) -> bool:
        try:
            return bool(await self._info(path, **options))
        except FileNotFoundError, PermissionError:
            return False

    async def _isdir(self, path: str) -> bool:
        return await self._exists(path) and await super()._isdir(path)

    def _open(self, path: str, *args: Any, **options: Any) -> Any:
        size = self.info(path)["size"]
        if size and size <= (options.get("block_size") or self.block_size):
            # One request then serves every seek, even where the server knows no ranges.
            options |= {"size": size, "cache_type": "all"}
        return super()._open(path, *args, **options)


def _translated(error: BaseException, url: str) -> BaseException:
    """A server's refusal as the error that a disk would raise."""
    if not isinstance(error, aiohttp.ClientResponseError) or is_passing(error):
        return error
    is_missing = error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
    kind = FileNotFoundError if is_missing else PermissionError
    return kind(f"HTTP {error.status} from {without_secrets(url)}")
