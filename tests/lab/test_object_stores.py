"""Against the emulators: moto for S3, gcp-storage-emulator for Cloud Storage."""

import random
import uuid
from pathlib import Path

import boto3
import pytest
from google.cloud import storage

from caper_like.base.digests import digest
from caper_like.base.reporter import Reporter
from caper_like.localize.cache import Cache
from caper_like.storage.choosing import storage_for
from tests.support.cli import one_task, write
from tests.support.inside import problems_of, settings_with

DATA = random.Random(1).randbytes(9_000_000)


@pytest.fixture(params=["s3", "gs"])
def put(request, lab):
    lab("s3" if request.param == "s3" else "gcs")
    folder = uuid.uuid4().hex

    def upload(name, data, **options):
        if request.param == "s3":
            boto3.client("s3").put_object(Bucket="lab", Key=f"{folder}/{name}", Body=data, **options)
        else:
            storage.Client().bucket("lab").blob(f"{folder}/{name}").upload_from_string(data)
        return f"{request.param}://lab/{folder}/{name}"

    return upload


def cache():
    return Cache(settings_with(), Reporter())


def leave_partial(url, data):
    version, target = storage_for(url, settings_with()).stat(url), cache().path_of(url)
    write(target.parent / ".transfers" / digest(target.name) / f"{digest(version.tag, version.size)}.part", data)


def test_a_sheet_and_what_it_names_are_fetched(put, launcher):
    reads, empty = put("my reads.fq", DATA), put("empty", b"")
    files = launcher(
        "fetch", one_task("true", inputs="File f"), f"t.f={put('s.csv', f'{reads},{empty}'.encode())}", "--json"
    ).json["files"]
    assert [Path(files[url]).read_bytes() for url in (reads, empty)] == [DATA, b""] and files[reads].endswith(
        "/my reads.fq"
    )


def test_only_a_changed_object_is_fetched_again(put):
    url = put("a", b"old")
    assert cache().fetch(url).stat().st_mtime_ns == cache().fetch(url).stat().st_mtime_ns
    put("a", b"new")
    assert cache().fetch(url).read_bytes() == b"new"


@pytest.mark.parametrize("partial", [DATA[:5000], b"damaged"], ids=["whole", "damaged"])
def test_a_partial_download_is_resumed_and_checked(put, partial, monkeypatch):
    url, offsets = put("a", DATA), []
    leave_partial(url, partial)
    store = storage_for(url, settings_with())
    real_open = store.open
    monkeypatch.setattr(
        store, "open", lambda url, offset, version: offsets.append(offset) or real_open(url, offset, version)
    )
    assert cache().fetch(url).read_bytes() == DATA
    assert offsets == ([5000] if partial == DATA[:5000] else [7, 0])


def test_a_missing_object_is_named(put):
    assert "does not exist" in problems_of(cache().fetch, put("a", b"") + "x")[0].message


def test_a_public_bucket_needs_no_credentials(put, launcher, monkeypatch):
    url = put("a", b"data", ACL="public-read")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name, raising=False)
    assert (
        Path(
            launcher("fetch", one_task("true", inputs="File f"), f"t.f={url}", "--json").json["files"][url]
        ).read_bytes()
        == b"data"
    )
