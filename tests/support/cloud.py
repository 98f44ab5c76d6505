"""A cloud, as far as one can be had: an emulator for its store, and loopback stand-ins for its sign-in and Batch."""

import json
import subprocess
import uuid

import boto3
from google.cloud import storage

from caper_like.base.quantities import timestamp
from caper_like.jobs.clouds import cloud_for
from caper_like.lifecycle.recorder import Recorder
from caper_like.planning.prepare import Plan
from caper_like.planning.request import Request
from caper_like.runs.events import Event
from tests.support.cli import one_task, write
from tests.support.inside import Heard, settings_with

QUEUE = "arn:aws:batch:us-east-1:123456789012:job-queue/lab"


def put(url, data):
    bucket, key = url[5:].split("/", 1)
    data = data.encode() if isinstance(data, str) else data
    if url.startswith("s3"):
        boto3.client("s3").put_object(Bucket=bucket, Key=key, Body=data)
    else:
        storage.Client().bucket(bucket).blob(key).upload_from_string(data)
    return url


def get(url):
    bucket, key = url[5:].split("/", 1)
    if url.startswith("s3"):
        return boto3.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read()
    return storage.Client().bucket(bucket).blob(key).download_as_bytes(checksum=None)


def names_under(url):
    bucket, key = url[5:].split("/", 1)
    if url.startswith("s3"):
        keys = [
            item["Key"] for item in boto3.client("s3").list_objects_v2(Bucket=bucket, Prefix=key).get("Contents", [])
        ]
    else:
        keys = [blob.name for blob in storage.Client().list_blobs(bucket, prefix=key)]
    return sorted(each.rpartition("/")[2] for each in keys)


def google_key(token_url):
    private_key = subprocess.run(["openssl", "genrsa", "2048"], capture_output=True, text=True, check=True).stdout
    account = {"type": "service_account", "client_email": "lab@localhost", "client_id": "1", "private_key_id": "1"}
    return write("key.json", account | {"private_key": private_key, "token_uri": token_url})


class Cloud:
    def __init__(self, name, web, monkeypatch):
        self.name, self.web = name, web
        self.scheme, self.other_scheme = ("gs", "s3") if name == "gcp" else ("s3", "gs")
        self.out = f"{self.scheme}://lab/{uuid.uuid4().hex}"
        key = google_key(web.serve("/token", json.dumps({"access_token": "lab", "expires_in": 3600})))
        variables = {
            "LAUNCHER_BACKEND": name,
            f"LAUNCHER_{name.upper()}_OUT_DIR": self.out,
            "LAUNCHER_GCP_PRJ": "lab",
            "LAUNCHER_GCP_SERVICE_ACCOUNT_KEY_JSON": str(key),
            "LAUNCHER_AWS_BATCH_ARN": QUEUE,
            "AWS_ENDPOINT_URL_BATCH": f"http://{web.address}",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_BATCH": f"http://{web.address}",
            "https_proxy": f"http://{web.address}",  # so that nothing an SDK might try gets further
        }
        for variable, value in variables.items():
            monkeypatch.setenv(variable, value)


class Events:
    """What Cromwell would tell of a workflow `w` on a cloud, with the keys of its source at release 89."""

    def __init__(self, cloud, recorder):
        self.cloud, self.recorder, self.id = cloud, recorder, str(uuid.uuid4())
        self.root = f"{cloud.out}/w/{self.id}"
        self.tell({"workflowName": "w", "workflowRoot": f"{self.root}/", "status": "Running"})

    def tell(self, values, shard=None, attempt=1):
        for key, value in values.items():
            kind = {str: "string", int: "int", float: "number"}[type(value)]
            call = (None, -1) if shard is None else ("w.t", shard)
            self.recorder.hear(Event(self.id, *call, attempt, key, str(value), kind, timestamp()))
        self.recorder.write_events(), self.recorder.update_record()

    def start(self, shard, attempt=1, status="Running"):
        """Returns the folder of the call."""
        folder = f"{self.root}/call-t/shard-{shard}" + (f"/attempt-{attempt}" if attempt > 1 else "")
        log = (
            (lambda name: f"{folder}/{name}")
            if self.cloud.name == "gcp"
            else lambda name: f"{folder}/t-{shard}-{name}.log"
        )
        values = {"backend": self.cloud.name, "callRoot": folder, "stdout": log("stdout"), "stderr": log("stderr")}
        values |= {"jobId": f"job-{shard}-{attempt}", "executionStatus": "Running", "backendStatus": status}
        values |= {"start": "2026-01-01T00:00:00Z", "runtimeAttributes:cpu": "2", "runtimeAttributes:memory": "8 GB"}
        self.tell(values, shard, attempt)
        put(log("stderr"), f"words of shard {shard}\n")
        return folder


def live_run(cloud):
    heard = Heard()
    plan = Plan(Request(str(one_task("true", 'docker: "tools:1"'))), settings_with(), heard)
    plan.stage(run := plan.create_run())
    return run, Events(cloud, Recorder(run, cloud_for(plan.settings), heard)), heard
