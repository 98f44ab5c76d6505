"""Choosing the store for a URL. An SDK is imported only when one of its URLs turns up."""

import functools
import threading

from caper_like.localize.store import Store, StoreError

_creating = threading.Lock()


def store_for(url: str, timeout: float) -> Store:
    with _creating:
        return _store(url.partition(":")[0].lower(), timeout)


@functools.cache
def _store(scheme: str, timeout: float) -> Store:
    try:
        if scheme == "s3":
            from caper_like.localize.s3 import S3Store

            return S3Store(timeout)
        if scheme == "gs":
            from caper_like.localize.gcs import GcsStore

            return GcsStore(timeout)
    except ImportError:
        extra, package = ("s3", "boto3") if scheme == "s3" else ("gcs", "google-cloud-storage")
        advice = f"In launcher's checkout, run: pip install '.[{extra}]' (or, anywhere: pip install {package})"
        raise StoreError(f"{scheme}:// needs the {extra} extra, which is not installed", advice) from None
    from caper_like.localize.http import HttpStore

    return HttpStore(timeout)
