"""Choosing the storage for a path or a URL. An SDK is imported only when one of its URLs turns up."""

import functools
from pathlib import Path

from caper_like.base.lazy import IMPORTING_A_CLIENT
from caper_like.base.urls import is_remote
from caper_like.settings.catalogue import Settings
from caper_like.storage.base import Storage, StorageError


def storage_for(url: str, settings: Settings, timeout: float | None = None) -> Storage:
    if not is_remote(url):
        from caper_like.storage.disk import DiskStorage

        return DiskStorage()
    scheme = url.partition(":")[0].lower()
    with IMPORTING_A_CLIENT:
        return _storage(
            scheme,
            timeout or settings.download_timeout,
            settings.gcp_service_account_key_json,
            settings.gcs_billing_project,
            settings.s3_requester_pays,
        )


@functools.cache
def _storage(
    scheme: str, timeout: float, google_key: Path | None, google_payer: str | None, pays_amazon: bool
) -> Storage:
    try:
        if scheme == "s3":
            from caper_like.storage.s3 import S3Storage

            return S3Storage(timeout, pays_amazon)
        if scheme == "gs":
            from caper_like.storage.gcs import GcsStorage

            return GcsStorage(timeout, google_key, google_payer)
    except ImportError:
        extra, package = ("s3", "boto3") if scheme == "s3" else ("gcs", "google-cloud-storage")
        advice = f"In launcher's checkout, run: pip install '.[{extra}]' (or, anywhere: pip install {package})"
        raise StorageError(f"{scheme}:// needs the {extra} extra, which is not installed", advice) from None
    from caper_like.storage.http import HttpStorage

    return HttpStorage(timeout)
