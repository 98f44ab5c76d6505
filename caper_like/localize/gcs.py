"""Files in Google Cloud Storage, with the application-default credentials, or none."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import requests
import urllib3
from google.api_core.exceptions import Forbidden, GoogleAPICallError, Unauthorized
from google.auth.exceptions import GoogleAuthError
from google.cloud import storage

from caper_like.localize.store import CHUNK, Body, Store, StoreError, Version, bucket_and_key, error_for_status

_SIGN_IN = "Check the path, and sign in with `gcloud auth application-default login`."
_RANGE = 8 * CHUNK  # each range is a request of its own


class GcsStore(Store):
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._clients = [storage.Client.create_anonymous_client()]
        with suppress(GoogleAuthError):
            self._clients.insert(0, storage.Client(project=None))

    def version(self, url: str) -> Version:
        with _translated_errors():
            blob = self._blob(url)
        # Composed objects have no MD5.
        algorithm, encoded = ("md5", blob.md5_hash) if blob.md5_hash else ("crc32c", blob.crc32c)
        return Version(blob.size, str(blob.generation), {algorithm: base64.b64decode(encoded).hex()} if encoded else {})

    @contextmanager
    def open(self, url: str, offset: int, version: Version) -> Iterator[Body]:
        with _translated_errors():
            blob = self._blob(url)
            if str(blob.generation) != version.tag:
                raise StoreError("it changed while it was being read", transient=True)
            options = {"raw_download": True, "checksum": None, "timeout": self._timeout, "retry": None}
            ranges = ((start, min(start + _RANGE, blob.size) - 1) for start in range(offset, blob.size, _RANGE))
            yield Body(
                version, offset, (blob.download_as_bytes(start=start, end=end, **options) for start, end in ranges)
            )

    def _blob(self, url: str) -> Any:
        bucket, key = bucket_and_key(url)
        for client in self._clients:
            blob = client.bucket(bucket).blob(key)
            try:
                blob.reload(timeout=self._timeout, retry=None)
                break
            except (Forbidden, Unauthorized, GoogleAuthError):
                if client is self._clients[-1]:
                    raise
        return blob


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except GoogleAPICallError as error:
        raise error_for_status(int(error.code or 500), _SIGN_IN) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError):
        raise StoreError("Cloud Storage cannot be reached, or the connection broke", transient=True) from None
    except (GoogleAuthError, ValueError) as error:
        raise StoreError(str(error).partition("\n")[0], _SIGN_IN) from None
