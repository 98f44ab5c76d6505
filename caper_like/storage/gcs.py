"""Files in Google Cloud Storage, with a service account's key, the application-default credentials, or none."""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import google.auth
import requests
import urllib3
from google.api_core.exceptions import (
    BadRequest,
    Forbidden,
    GoogleAPICallError,
    NotFound,
    PreconditionFailed,
    RetryError,
    Unauthorized,
)
from google.auth.exceptions import GoogleAuthError
from google.cloud import storage
from google.cloud.storage.exceptions import DataCorruption
from google.cloud.storage.retry import DEFAULT_RETRY
from google.oauth2 import service_account

from caper_like.base.debug_log import expecting, ignoring
from caper_like.storage.base import (
    ORIGIN,
    PART,
    Body,
    ObjectVersion,
    Storage,
    StorageError,
    bucket_and_key,
    bucket_and_prefix,
    error_for_status,
)

_SIGN_IN = "Check the path, and sign in with `gcloud auth application-default login`."
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_BRIEF_RETRY = DEFAULT_RETRY.with_timeout(10)


def credentials(key: Path | None) -> Any:
    """None where there are none. Nothing is asked of Google yet."""
    with ignoring(GoogleAuthError, OSError, ValueError, AttributeError):
        if key:
            return service_account.Credentials.from_service_account_file(str(key), scopes=_SCOPES)
        return google.auth.default(_SCOPES)[0]
    return None


class GcsStorage(Storage):
    def __init__(self, timeout: float, key: Path | None, billing_project: str | None) -> None:
        self._timeout, self._billing_project = timeout, billing_project
        self._clients = [storage.Client.create_anonymous_client()]
        login = None if "STORAGE_EMULATOR_HOST" in os.environ else credentials(key)  # an emulator takes none
        if login:
            self._clients.insert(0, storage.Client(project=None, credentials=login))

    def stat(self, url: str) -> ObjectVersion:
        with _translated_errors():
            return _version_of(self._blob(url))

    @contextmanager
    def open(self, url: str, offset: int, version: ObjectVersion) -> Iterator[Body]:
        with _translated_errors():
            blob = self._blob(url)
            if str(blob.generation) != version.tag:
                raise StorageError("it changed while it was being read", transient=True)
            options = {"raw_download": True, "checksum": None, "timeout": self._timeout, "retry": None}
            ranges = ((start, min(start + PART, blob.size) - 1) for start in range(offset, blob.size, PART))
            chunks = (blob.download_as_bytes(start=start, end=end, **options) for start, end in ranges)
            yield Body(version, offset, chunks)

    def write(
        self, url: str, content: BinaryIO, size: int | None = None, origin: str = "", if_absent: bool = False
    ) -> bool:
        blob = self._own_blob(url)
        blob.chunk_size = PART
        blob.metadata = {ORIGIN: origin}
        condition = {"if_generation_match": 0} if if_absent else {}
        with _translated_errors():
            try:
                # Without its size, the content is read to its end, and so checked, before the last part completes it.
                blob.upload_from_file(
                    content, checksum="crc32c", timeout=self._timeout, retry=_BRIEF_RETRY, **condition
                )
            except PreconditionFailed:
                return False
        return True

    def list(self, folder: str) -> dict[str, ObjectVersion]:
        bucket, prefix = bucket_and_prefix(folder)
        with _translated_errors():
            blobs = self._clients[0].list_blobs(bucket, prefix=prefix, timeout=self._timeout, retry=_BRIEF_RETRY)
            return {f"gs://{bucket}/{blob.name}": _version_of(blob) for blob in blobs}

    def copy(self, source: str, target: str) -> None:
        with _translated_errors():
            original = self._blob(source)
            blob = self._own_blob(target)
            token = None
            while True:  # a large object takes several requests
                token = blob.rewrite(original, token=token, timeout=self._timeout, retry=_BRIEF_RETRY)[0]
                if not token:
                    return

    def delete(self, urls: Sequence[str]) -> None:
        def delete_one(url: str) -> None:
            with expecting(NotFound):
                self._own_blob(url).delete(timeout=self._timeout, retry=_BRIEF_RETRY)

        with _translated_errors(), ThreadPoolExecutor(8) as pool:
            list(pool.map(delete_one, urls))

    def _own_blob(self, url: str) -> Any:
        bucket, key = bucket_and_key(url)
        return self._clients[0].bucket(bucket).blob(key)

    def _blob(self, url: str) -> Any:
        """A project is named only to a bucket that insists, since Google would bill it for any other too."""
        try:
            for client in self._clients[:-1]:
                with ignoring(Forbidden, Unauthorized, GoogleAuthError):
                    return self._look_up(url, client)
            return self._look_up(url, self._clients[-1])
        except BadRequest as error:
            if not re.search("requester.pays", str(error), re.IGNORECASE):
                raise
        if not self._billing_project:
            advice = "To pay for it, set gcs-billing-project to a Google Cloud project of yours."
            raise StorageError("its bucket is requester-pays, so whoever downloads it is charged", advice)
        try:
            return self._look_up(url, self._clients[0], self._billing_project)
        except (BadRequest, Forbidden, Unauthorized):
            advice = f"You need roles/serviceusage.serviceUsageConsumer in that project. {_SIGN_IN}"
            raise StorageError(f"Google refuses to read it at the cost of {self._billing_project}", advice) from None

    def _look_up(self, url: str, client: Any, billing_project: str | None = None) -> Any:
        bucket, key = bucket_and_key(url)
        blob = client.bucket(bucket, user_project=billing_project).blob(key)
        blob.reload(timeout=self._timeout, retry=None)
        return blob


def _version_of(blob: Any) -> ObjectVersion:
    # Composed objects have no MD5.
    algorithm, encoded = ("md5", blob.md5_hash) if blob.md5_hash else ("crc32c", blob.crc32c)
    return ObjectVersion(
        blob.size,
        str(blob.generation),
        {algorithm: base64.b64decode(encoded).hex()} if encoded else {},
        is_gzipped=blob.content_encoding == "gzip",
        origin=(blob.metadata or {}).get(ORIGIN, ""),
    )


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except GoogleAPICallError as error:
        headers = getattr(error.response, "headers", {})
        raise error_for_status(int(error.code or 500), _SIGN_IN, headers.get("Retry-After", "")) from None
    except DataCorruption:
        raise StorageError("what arrived does not match its checksum", transient=True) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError, RetryError):
        raise StorageError("Cloud Storage cannot be reached, or the connection broke", transient=True) from None
    except (GoogleAuthError, ValueError) as error:
        raise StorageError(str(error).partition("\n")[0], _SIGN_IN) from None
