"""Choosing the store for a URL. An SDK is imported only when one of its URLs turns up."""

import functools
import threading
from pathlib import Path

from caper_like.localize.store import Bucket, Store, StoreError
from caper_like.settings.catalogue import Settings

_creating = threading.Lock()


def store_for(url: str, settings: Settings, timeout: float | None = None) -> Store:
    scheme = url.partition(":")[0].lower()
    with _creating:
        return _store(
            scheme,
            timeout or settings.download_timeout,
            settings.gcp_service_account_key_json,
            settings.gcs_billing_project,
            settings.s3_requester_pays,
        )


def bucket_for(url: str, settings: Settings) -> Bucket:
    if not isinstance(store := store_for(url, settings), Bucket):
        raise StoreError("it is not in a bucket", "Give a path, or a gs:// or s3:// URL.")
    return store


@functools.cache
def _store(scheme: str, timeout: float, google_key: Path | None, google_payer: str | None, pays_amazon: bool) -> Store:
    try:
        if scheme == "s3":
            from caper_like.localize.s3 import S3Store

            return S3Store(timeout, pays_amazon)
        if scheme == "gs":
            from caper_like.localize.gcs import GcsStore

            return GcsStore(timeout, google_key, google_payer)
    except ImportError:
        extra, package = ("s3", "boto3") if scheme == "s3" else ("gcs", "google-cloud-storage")
        advice = f"In launcher's checkout, run: pip install '.[{extra}]' (or, anywhere: pip install {package})"
        raise StoreError(f"{scheme}:// needs the {extra} extra, which is not installed", advice) from None
    from caper_like.localize.http import HttpStore

    return HttpStore(timeout)
