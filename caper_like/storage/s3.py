"""Files in Amazon S3, with the credentials that the AWS tools would use, or none."""

import copy
import itertools
import math
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import boto3
import botocore
import botocore.exceptions
from boto3.s3.transfer import TransferConfig
from botocore.config import Config

from caper_like.storage.base import (
    CHUNK,
    ORIGIN,
    PART,
    Body,
    ObjectVersion,
    Storage,
    StorageError,
    archived,
    bucket_and_key,
    bucket_and_prefix,
    error_for_status,
)

_SIGN_IN = "Check the path, and sign in with `aws configure` or AWS_PROFILE."
_SIGN_IN_AGAIN = "Sign in again, as with `aws sso login`."
_PAY = "If its bucket is requester-pays, set s3-requester-pays."  # S3 does not say so
_REFUSED = (400, 401, 403)
_PRECONDITION_FAILED = 412
_ARCHIVES = ("GLACIER", "DEEP_ARCHIVE")
_DIRECTORY_BUCKETS = ("--x-s3", "--xa-s3")
"""How their names end, and those of their access points."""
_SECONDS_BETWEEN_SIGN_INS = 60
"""Looking for a login that is not there can take seconds, which each of a thousand public files must not wait."""
_MOST_PARTS, _PARTS_AT_A_TIME, _DELETES_AT_A_TIME = 10_000, 2, 1000


class S3Storage(Storage):
    def __init__(self, timeout: float, pays: bool) -> None:
        self._payer = {"RequestPayer": "requester"} if pays else {}
        self._config = Config(connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1})
        self._signed: dict[int, Any] = {}
        self._signing_in = threading.Lock()
        self._login_error: StorageError | None = None
        self._next_sign_in = 0.0
        with _translated_errors():
            self._session = boto3.session.Session()
            unsigned = self._config.merge(Config(signature_version=botocore.UNSIGNED))
            self._anonymous = self._session.client("s3", config=unsigned)
        endpoint = self._anonymous.meta.endpoint_url
        self.address = ("" if ".amazonaws.com" in endpoint else endpoint, self._session.region_name or "")

    def stat(self, url: str) -> ObjectVersion:
        with _translated_errors():
            head = self._request("head_object", url)
        # An ETag is the MD5 only for a one-part upload to an ordinary bucket that no key of the customer's encrypts.
        md5 = re.fullmatch(r'"([0-9a-f]{32})"', head["ETag"])
        plain = head.get("ServerSideEncryption", "AES256") == "AES256" and "SSECustomerAlgorithm" not in head
        is_ordinary = not bucket_and_key(url)[0].endswith(_DIRECTORY_BUCKETS)
        is_cold = head.get("StorageClass") in _ARCHIVES or "ArchiveStatus" in head
        return ObjectVersion(
            head["ContentLength"],
            head["ETag"],
            {"md5": md5[1]} if md5 and plain and is_ordinary else {},
            is_checksum_guessed=".amazonaws.com" not in self._anonymous.meta.endpoint_url,
            is_archived=is_cold and 'ongoing-request="false"' not in head.get("Restore", ""),
            origin=head.get("Metadata", {}).get(ORIGIN, ""),
        )

    @contextmanager
    def open(self, url: str, offset: int, version: ObjectVersion) -> Iterator[Body]:
        with _translated_errors():
            resume = {"Range": f"bytes={offset}-"} if offset else {}
            body = self._request("get_object", url, IfMatch=version.tag, **resume)["Body"]
            try:
                yield Body(version, offset, body.iter_chunks(CHUNK))
            finally:
                body.close()

    def write(
        self, url: str, content: BinaryIO, size: int | None = None, origin: str = "", if_absent: bool = False
    ) -> bool:
        if if_absent:
            return self._write_if_absent(url, content.read(), origin)
        # The part size follows from the size alone, so the same content keeps its ETag, which call caching goes by.
        part = 4 * PART if size is None else max(PART, math.ceil(size / _MOST_PARTS))
        config = TransferConfig(multipart_threshold=PART, multipart_chunksize=part, max_concurrency=_PARTS_AT_A_TIME)
        config.max_in_memory_upload_chunks = _PARTS_AT_A_TIME
        extra = {"Metadata": {ORIGIN: origin}, "ChecksumAlgorithm": "CRC32"}
        with _translated_errors():
            self._writer.upload_fileobj(content, *bucket_and_key(url), ExtraArgs=extra, Config=config)
        return True

    def _write_if_absent(self, url: str, content: bytes, origin: str) -> bool:
        bucket, key = bucket_and_key(url)
        try:
            with _translated_errors():
                self._writer.put_object(
                    Bucket=bucket, Key=key, Body=content, Metadata={ORIGIN: origin}, IfNoneMatch="*"
                )
        except StorageError as error:
            if error.status == _PRECONDITION_FAILED:
                return False
            raise
        return True

    def list(self, folder: str) -> dict[str, ObjectVersion]:
        bucket, prefix = bucket_and_prefix(folder)
        found: dict[str, ObjectVersion] = {}
        onward: dict[str, str] = {}
        with _translated_errors():
            while True:
                page = self._ask("list_objects_v2", {"Bucket": bucket, "Prefix": prefix, **onward})
                for item in page.get("Contents", ()):
                    found[f"s3://{bucket}/{item['Key']}"] = ObjectVersion(item["Size"], item["ETag"])
                if not page.get("IsTruncated"):
                    return found
                onward = {"ContinuationToken": page["NextContinuationToken"]}

    def copy(self, source: str, target: str) -> None:
        bucket, key = bucket_and_key(source)
        with _translated_errors():
            self._writer.copy({"Bucket": bucket, "Key": key}, *bucket_and_key(target), ExtraArgs=self._payer)

    def delete(self, urls: Sequence[str]) -> None:
        for bucket, group in itertools.groupby(sorted(map(bucket_and_key, urls)), key=lambda pair: pair[0]):
            objects = [{"Key": key} for _, key in group]
            for start in range(0, len(objects), _DELETES_AT_A_TIME):
                some = {"Objects": objects[start : start + _DELETES_AT_A_TIME]}
                with _translated_errors():
                    answer = self._writer.delete_objects(Bucket=bucket, Delete=some)
                errors = answer.get("Errors")
                if errors:
                    raise StorageError(f"deleting is refused ({errors[0].get('Code')})", _SIGN_IN)

    @property
    def _writer(self) -> Any:
        """Downloads resume by themselves, but one failed part must not cost a whole upload."""
        return self._signed_in(attempts=4)

    def _signed_in(self, attempts: int) -> Any:
        """A client. Raises StorageError if there is no login, or it has expired."""
        with self._signing_in:
            if time.monotonic() >= self._next_sign_in:
                self._login_error = _login_error(self._session)
                if self._login_error and not self._login_error.transient:
                    self._next_sign_in = time.monotonic() + _SECONDS_BETWEEN_SIGN_INS
            if self._login_error:
                raise copy.copy(self._login_error)
            if attempts not in self._signed:
                retrying = Config(retries={"mode": "standard", "total_max_attempts": attempts})
                self._signed[attempts] = self._session.client("s3", config=self._config.merge(retrying))
            return self._signed[attempts]

    def _request(self, operation: str, url: str, **arguments: str) -> Any:
        bucket, key = bucket_and_key(url)
        return self._ask(operation, {**arguments, "Bucket": bucket, "Key": key})

    def _ask(self, operation: str, arguments: dict[str, str]) -> Any:
        """A public file needs no login, and its bucket can refuse one that is stale or from another account."""
        try:
            return getattr(self._signed_in(attempts=1), operation)(**arguments, **self._payer)
        except StorageError as error:
            refusal = error
        except botocore.exceptions.ClientError as error:
            if not _is_about_the_login(error):
                raise
            refusal = error_for_status(403, _SIGN_IN if self._payer else f"{_SIGN_IN} {_PAY}")
        try:
            return getattr(self._anonymous, operation)(**arguments)
        except botocore.exceptions.ClientError as error:
            if not _is_about_the_login(error):
                raise
        raise refusal


def _login_error(session: Any) -> StorageError | None:
    errors = botocore.exceptions
    try:
        credentials = session.get_credentials()
        if not credentials:
            return StorageError("access is denied without a login", f"{_SIGN_IN} {_PAY}")
        credentials.get_frozen_credentials()
    except (errors.ConnectionError, errors.HTTPClientError):
        return StorageError("AWS cannot be reached to sign in", transient=True)
    except (errors.BotoCoreError, errors.ClientError, RuntimeError) as error:  # the last if a refresh did not help
        reason = str(error).partition("\n")[0].rstrip(".")
        return StorageError(f"your AWS login does not work: {reason}", _SIGN_IN_AGAIN)
    return None


def _status(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _is_archived(error: Any) -> bool:
    return bool(error.response.get("Error", {}).get("Code") == "InvalidObjectState")


def _is_about_the_login(error: Any) -> bool:
    return _status(error) in _REFUSED and not _is_archived(error)


@contextmanager
def _translated_errors() -> Iterator[None]:
    errors = botocore.exceptions
    try:
        yield
    except errors.ClientError as error:
        if _is_archived(error):
            raise archived() from None
        headers = error.response["ResponseMetadata"].get("HTTPHeaders", {})
        raise error_for_status(_status(error), _SIGN_IN, headers.get("retry-after", "")) from None
    except (errors.ConnectionError, errors.HTTPClientError, errors.IncompleteReadError):
        raise StorageError("S3 cannot be reached, or the connection broke", transient=True) from None
    except errors.BotoCoreError as error:
        raise StorageError(str(error).partition("\n")[0], _SIGN_IN) from None
