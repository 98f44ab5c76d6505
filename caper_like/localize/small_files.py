"""Reading one small file whole, from a path or a URL: a WDL, inputs, options or metadata."""

from pathlib import Path

from caper_like.base.errors import Place, Refused
from caper_like.base.urls import is_remote
from caper_like.localize.cache import Cache, failure
from caper_like.settings.catalogue import Settings
from caper_like.storage.base import StorageError


def read_bytes(location: str, cache: Cache, most: int) -> bytes:
    """At most `most` + 1 bytes, so that the caller can tell a file that is too large.

    A URL goes through the cache, which lets `launcher fetch` prepare it for offline use.
    """
    path = cache.fetch(location, largest=most) if is_remote(location) else Path(location).expanduser()
    try:
        with path.open("rb") as stream:
            return stream.read(most + 1)
    except OSError as error:
        raise Refused(f"Cannot read this file: {error.strerror}.", "Check the path.", Place(location)) from None


def read_remote(url: str, settings: Settings, most: int, last: int | None = None) -> bytes:
    """A remote file, or only its `last` bytes, straight into memory."""
    from caper_like.storage.choosing import storage_for
    from caper_like.storage.encoding import unpacked

    data = bytearray()
    try:
        store = storage_for(url, settings)
        version = store.stat(url)
        can_seek = version.tag and not version.is_gzipped
        offset = max((version.size or 0) - last, 0) if last and can_seek else 0
        with store.open(url, offset, version) as body:
            chunks = unpacked(body.chunks, url) if body.version.is_gzipped else body.chunks
            for chunk in chunks:
                data += chunk
                if last:
                    del data[:-last]
                if len(data) > most:
                    raise StorageError(f"it is larger than {most // 2**20} MiB", "Check the address.")
    except StorageError as error:
        raise failure("read", url, error) from None
    return bytes(data)
