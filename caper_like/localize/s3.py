"""Files in Amazon S3, with the credentials that the AWS tools would use, or none."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
import botocore
import botocore.config
import botocore.exceptions

from caper_like.localize.store import CHUNK, Body, Store, StoreError, Version, bucket_and_key, error_for_status

_SIGN_IN = "Check the path, and sign in with `aws configure` or AWS_PROFILE."


class S3Store(Store):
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
