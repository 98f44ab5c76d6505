"""Files that a store marks with `Content-Encoding: gzip`. It counts and hashes the packed bytes, but means the others."""

import gzip
import io
import itertools
import zlib
from collections.abc import Iterator

from caper_like.base.debug_log import ignoring
from caper_like.storage.base import CHUNK, ChunkStream, StorageError

_MAGIC = b"\x1f\x8b"
_GZIP_FORMATS = (
    *(".gz", ".tgz", ".gzip", ".bgz", ".bgzf", ".svgz", ".mgz"),
    *(".bam", ".bcf", ".tbi", ".csi", ".crai", ".rds", ".rda", ".rdata"),
)
_ENOUGH_TO_TELL = 2**17
_GZIP_FRAMING = 31


def is_a_gzip_format(location: str) -> bool:
    return location.partition("?")[0].lower().endswith(_GZIP_FORMATS)


def unpacked(chunks: Iterator[bytes], location: str) -> Iterator[bytes]:
    """The content that is meant. The mark is often put on a real .gz file, which must stay as it is."""
    head = bytearray()
    for chunk in chunks:
        head += chunk
        if len(head) >= _ENOUGH_TO_TELL:
            break
    whole = itertools.chain([bytes(head)], chunks)
    if not head.startswith(_MAGIC) or (is_a_gzip_format(location) and not _is_packed_twice(bytes(head))):
        yield from whole
        return
    try:
        with gzip.GzipFile(fileobj=io.BufferedReader(ChunkStream(whole), CHUNK)) as content:
            yield from iter(lambda: content.read(CHUNK), b"")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        advice = "Ask its owner to upload it again."
        raise StorageError("it is marked as gzip, but cannot be unpacked", advice) from None


def _is_packed_twice(head: bytes) -> bool:
    with ignoring(zlib.error):
        return zlib.decompressobj(_GZIP_FRAMING).decompress(head, len(_MAGIC)) == _MAGIC
    return False
