"""Where a remote task's files are, and the record of results that its job writes last."""

from msgspec import Struct

from caper_like.base.records import read_json_if_whole
from caper_like.jobs.record import Job

ROOT = "/launcher"
"""The disk that a job's containers share. It is laid out like a call's folder."""
INPUTS, WORK_DIR = f"{ROOT}/inputs", f"{ROOT}/execution"
RESULTS = "results"
"""The suffix of the try's file that keeps its `Results` on the host's disk."""
TAGS = "tags"
"""That of the file with the bucket's tag of each object among its outputs, by URL."""


class Uploaded(Struct, frozen=True, array_like=True):
    size: int
    md5: str
    """In hexadecimal."""


class Results(Struct):
    """What is in the bucket. Names are paths from the work folder, and a link counts as what it leads to."""

    files: dict[str, Uploaded] = {}
    folders: list[str] = []
    """Those that were uploaded whole."""


def results_of(job: Job) -> Results | None:
    """Of its last try. It asks no network."""
    return read_json_if_whole(job.file(RESULTS), Results) if job.tries else None


def tags_of(job: Job) -> dict[str, str]:
    """As they were when its last try's outputs were taken. It asks no network."""
    tags = read_json_if_whole(job.file(TAGS), dict[str, str]) if job.tries else None
    return tags or {}


def url_of(job: Job, name: str) -> str:
    """Of a file in the last try's work folder."""
    return f"{job.last.location}/execution/{name}"
