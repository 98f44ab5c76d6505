"""The real SDKs, against stand-ins for what the emulators lack: encodings, billing and logins."""

import base64
import gzip
import hashlib
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from caper_like.base.reporter import Reporter
from caper_like.localize import cache
from caper_like.localize.cache import Cache
from caper_like.localize.uploader import Uploader
from tests.support.aws import KEYS, SSO, profile
from tests.support.inside import problems_of, settings_with

DATA = b"ACGT\n" * 1000
PACKED = gzip.compress(DATA)
GRANTED, DENIED = (200, {"ETag": '"1"'}, DATA), (403, {}, b"")


def fetch(url, **flags):
    return Cache(settings_with(**flags), Reporter()).fetch(url).read_bytes()


@pytest.fixture
def billed(replies, monkeypatch):
    """Who paid for each download. The bucket `paid` is requester-pays, and every object is gzip-encoded."""
    payers = []

    def answer(request):
        query = parse_qs(urlsplit(request.url).query)
        (payer,) = query.get("userProject", [None])
        if "/b/paid/" in request.url and not payer:
            return 400, {}, json.dumps({"error": {"message": "Bucket is a requester pays bucket but no user project"}})
        if payer not in (None, "mine"):
            return 403, {}, "{}"
        if "alt" in query:
            payers.append(payer)
            return 200, {}, PACKED
        md5 = base64.b64encode(hashlib.md5(PACKED).digest()).decode()
        return 200, {}, json.dumps({"size": len(PACKED), "generation": 1, "md5Hash": md5, "contentEncoding": "gzip"})

    replies.add_callback("GET", re.compile("http://gcs.test/.*"), answer)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", "http://gcs.test")
    return payers


def test_a_gzip_encoded_object_arrives_as_its_name_says(billed):
    assert (fetch("gs://free/a.fq"), fetch("gs://free/a.fq.gz")) == (DATA, PACKED)


def test_it_is_unpacked_on_its_way_to_another_cloud(billed, aws):
    uploads = []

    def answer(request):
        if request.method != "PUT":
            return 404, {}, b""
        uploads.append(request.body.read())
        return 200, {}, b""

    profile(KEYS), aws(answer)
    settings = settings_with()
    Uploader("s3://own", Cache(settings, Reporter()), settings, Reporter()).upload("gs://free/a.fq", "s3://own/a.fq")
    assert uploads == [DATA]


def test_google_bills_the_named_project_and_only_where_it_must(billed):
    assert "set gcs-billing-project" in problems_of(fetch, "gs://paid/a")[0].advice
    assert "cost of theirs" in problems_of(fetch, "gs://paid/a", gcs_billing_project="theirs")[0].message
    assert [fetch(f"gs://{bucket}/a", gcs_billing_project="mine") for bucket in ("free", "paid")] == [DATA, DATA]
    assert billed == [None, "mine"]


def test_amazon_is_paid_only_when_that_is_set(aws):
    profile(KEYS), aws(lambda request: GRANTED if "x-amz-request-payer" in request.headers else DENIED)
    assert "set s3-requester-pays" in problems_of(fetch, "s3://paid/a")[0].advice
    assert fetch("s3://paid/a", s3_requester_pays=True) == DATA


@pytest.mark.parametrize(
    "login",
    [
        SSO,
        "credential_process = false",
        """credential_process = echo '{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "Expiration": "2020-01-01T00:00:00Z"}'""",
    ],
    ids=["sso", "failing program", "expired keys"],
)
def test_a_login_that_has_expired_blocks_only_private_files(aws, login):
    profile(login), aws(lambda request: GRANTED if "public" in request.url else DENIED)
    assert fetch("s3://public/a") == DATA
    assert "your AWS login does not work" in problems_of(fetch, "s3://private/a")[0].message


def archive(headers):
    def answer(request):
        if request.method == "HEAD":
            return 200, {"ETag": '"1"', **headers}, DATA
        return 403, {}, b"<Error><Code>InvalidObjectState</Code></Error>"

    return answer


@pytest.mark.parametrize(
    "headers",
    [
        {"x-amz-storage-class": "DEEP_ARCHIVE"},
        {"x-amz-storage-class": "GLACIER", "x-amz-restore": 'ongoing-request="true"'},
        {"x-amz-storage-class": "INTELLIGENT_TIERING", "x-amz-archive-status": "ARCHIVE_ACCESS"},
    ],
)
def test_an_archived_object_is_refused_beforehand_unless_it_is_downloaded(aws, headers):
    profile(KEYS), aws(lambda request: GRANTED)
    fetch("s3://lab/had"), aws(archive(headers))
    (problem,) = Cache(settings_with(), Reporter()).check({"s3://lab/had": None, "s3://lab/new": None})
    assert "s3://lab/new: it is archived" in problem.message and "restore-object" in problem.advice
    assert fetch("s3://lab/had") == DATA and "it is archived" in problems_of(fetch, "s3://lab/new")[0].message


@pytest.mark.parametrize(
    "headers",
    [
        {"x-amz-storage-class": "GLACIER_IR"},
        {"x-amz-storage-class": "GLACIER", "x-amz-restore": 'ongoing-request="false", expiry-date="Fri, 1 Jan 2100"'},
    ],
)
def test_an_archive_that_can_be_read_passes(aws, headers):
    profile(KEYS), aws(archive(headers))
    assert Cache(settings_with(), Reporter()).check({"s3://lab/a": None}) == []


@pytest.mark.parametrize(
    ("bucket", "endpoint", "arrivals", "result"),
    [
        ("lab--use1-az4--x-s3", "http://aws.test", [DATA], DATA),
        ("lab", "http://aws.test", [DATA[::-1], DATA, DATA], DATA),
        ("lab", "https://s3.amazonaws.com", [DATA] * 5, None),
    ],
    ids=["directory bucket", "another maker's store", "damaged at Amazon"],
)
def test_an_etag_that_only_looks_like_an_md5(aws, monkeypatch, bucket, endpoint, arrivals, result):
    left = list(arrivals)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint), monkeypatch.setattr(cache, "RETRY_PAUSES", (0, 0, 0, 0))
    aws(lambda request: (200, {"ETag": f'"{"a" * 32}"'}, DATA if request.method == "HEAD" else left.pop(0)))
    if result:
        assert fetch(f"s3://{bucket}/a") == result
    else:
        assert "checksum" in problems_of(fetch, f"s3://{bucket}/a")[0].message
    assert not left
