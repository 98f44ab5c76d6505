"""Files in Amazon S3, with the credentials that the AWS tools would use, or none."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import boto3
import botocore
import botocore.config
import botocore.exceptions
from boto3.s3.transfer import TransferConfig

from caper_like.localize.store import (
    CHUNK,
    ORIGIN,
    PART,
    Body,
    Bucket,
    StoreError,
    Version,
    bucket_and_key,
    error_for_status,
)

_SIGN_IN = "Check the path, and sign in with `aws configure` or AWS_PROFILE."
_MOST_PARTS, _PARTS_AT_A_TIME, _DELETES_AT_A_TIME = 10_000, 2, 1000


class S3Store(Bucket):
    def __init__(self, timeout: float) -> None:
        config = botocore.config.Config(
            connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1}
        )
        with _translated_errors():
            session = boto3.session.Session()
            # Public buckets can refuse credentials that are stale or from another account.
            self._clients = [session.client("s3", config=config)] if session.get_credentials() else []
            unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
            self._clients.append(session.client("s3", config=config.merge(unsigned)))
            # Downloads resume by themselves, but one failed part must not cost a whole upload.
            retrying = botocore.config.Config(retries={"mode": "standard", "total_max_attempts": 4})
            self._writer = session.client("s3", config=config.merge(retrying))

    def version(self, url: str) -> Version:
        with _translated_errors():
            head = self._request("head_object", url)
        # An ETag is the MD5 only for a one-part upload that no key of the customer's encrypts.
        md5 = re.fullmatch(r'"([0-9a-f]{32})"', head["ETag"])
        plain = head.get("ServerSideEncryption", "AES256") == "AES256" and "SSECustomerAlgorithm" not in head
        return Version(head["ContentLength"], head["ETag"], {"md5": md5[1]} if md5 and plain else {})

    @contextmanager
    def open(self, url: str, offset: int, version: Version) -> Iterator[Body]:
        with _translated_errors():
            resume = {"Range": f"bytes={offset}-"} if offset else {}
            body = self._request("get_object", url, IfMatch=version.tag, **resume)["Body"]
            try:
                yield Body(version, offset, body.iter_chunks(CHUNK))
            finally:
                body.close()

    def upload(self, url: str, content: BinaryIO, size: int | None, origin: str) -> None:
        # The part size follows from the size alone, so the same content keeps its ETag, which call caching goes by.
        part = max(PART, -(-size // _MOST_PARTS)) if size is not None else 4 * PART
        config = TransferConfig(multipart_threshold=PART, multipart_chunksize=part, max_concurrency=_PARTS_AT_A_TIME)
        config.max_in_memory_upload_chunks = _PARTS_AT_A_TIME
        extra = {"Metadata": {ORIGIN: origin}, "ChecksumAlgorithm": "CRC32"}
        with _translated_errors():
            self._writer.upload_fileobj(content, *bucket_and_key(url), ExtraArgs=extra, Config=config)

    def origin_of(self, url: str) -> str | None:
        with suppress(StoreError), _translated_errors():
            return str(self._request("head_object", url)["Metadata"].get(ORIGIN, "")) or None
        return None

    def sizes_under(self, folder: str) -> dict[str, int]:
        bucket, key = bucket_and_key(folder)
        with _translated_errors():
            pages = self._writer.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{key}/")
            return {f"s3://{bucket}/{item['Key']}": item["Size"] for page in pages for item in page.get("Contents", ())}

    def delete(self, urls: Sequence[str]) -> None:
        for start in range(0, len(urls), _DELETES_AT_A_TIME):
            objects = [{"Key": bucket_and_key(url)[1]} for url in urls[start : start + _DELETES_AT_A_TIME]]
            with _translated_errors():
                answer = self._writer.delete_objects(Bucket=bucket_and_key(urls[0])[0], Delete={"Objects": objects})
            if errors := answer.get("Errors"):
                raise StoreError(f"deleting is refused ({errors[0].get('Code')})", _SIGN_IN)

    def _request(self, operation: str, url: str, **arguments: str) -> Any:
        bucket, key = bucket_and_key(url)
        for client in self._clients:
            try:
                return getattr(client, operation)(Bucket=bucket, Key=key, **arguments)
            except botocore.exceptions.ClientError as error:
                if _status(error) not in (400, 401, 403) or client is self._clients[-1]:
                    raise
        return None


def _status(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


@contextmanager
def _translated_errors() -> Iterator[None]:
    errors = botocore.exceptions
    try:
        yield
    except errors.ClientError as error:
        raise error_for_status(_status(error), _SIGN_IN) from None
    except (errors.ConnectionError, errors.HTTPClientError, errors.IncompleteReadError):
        raise StoreError("S3 cannot be reached, or the connection broke", transient=True) from None
    except errors.BotoCoreError as error:
        raise StoreError(str(error).partition("\n")[0], _SIGN_IN) from None
