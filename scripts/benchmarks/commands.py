"""The commands that start no JVM."""

import functools
import json
import os
import shutil
import statistics
import threading
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.harness import LAUNCHER, SCRIPTS, Bench, Figure, at_most, linear

HELLO = SCRIPTS / "workflows/hello.wdl"
FILES = "version 1.0\nworkflow w { input { Array[File] files } }\n"


def start(bench: Bench) -> Iterator[Figure]:
    bench.time(LAUNCHER, "run", HELLO)
    yield at_most("`launcher --help`", bench.median(LAUNCHER, "--help").seconds, 0.25, "s")
    yield at_most("`launcher list`", bench.median(LAUNCHER, "list").seconds, 0.25, "s")


def validate(bench: Bench) -> Iterator[Figure]:
    for wdl, limit in ((HELLO, 1.5), (bench.options.atac, 3)):
        if wdl:
            homes = [bench.new_home() for _ in range(bench.options.repeat)]
            first = statistics.median(bench.time(LAUNCHER, "validate", wdl, env=home).seconds for home in homes)
            yield at_most(f"Validate {wdl.name}", first, limit, "s")
            yield at_most(
                f"Validate {wdl.name} again", bench.median(LAUNCHER, "validate", wdl, env=homes[0]).seconds, 1, "s"
            )
    folder = bench.folder()
    (folder / "w.wdl").write_text(FILES)
    names = [f"{n}.fastq" for n in range(100_000)]
    for name in names:
        (folder / name).touch()
    seconds = []
    for size in (10_000, 100_000):
        (folder / "in.json").write_text(json.dumps({"w.files": names[:size]}, indent=1))
        seconds.append(bench.median(LAUNCHER, "validate", "w.wdl", "-i", "in.json", cwd=folder).seconds)
    yield linear("Validate 100,000 file inputs", "10,000", *seconds)


class Files(SimpleHTTPRequestHandler):
    def copyfile(self, source, outputfile) -> None:
        self.connection.sendfile(source)

    def log_message(self, *_: object) -> None:
        pass


def download(bench: Bench) -> Iterator[Figure]:
    served = bench.folder()
    (served / "w.wdl").write_text(FILES)
    with (served / "big.bam").open("wb") as big:
        big.writelines([os.urandom(2**20)] * 2048)
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Files, directory=served))
    server.handle_error = lambda *_: None  # the check of a URL hangs up after the headers
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/big.bam"
    bench.time(LAUNCHER, "validate", served / "w.wdl")
    timings = {"curl": [], "ours": []}
    for _ in range(bench.options.repeat):
        for name, command in (
            ("curl", ("curl", "-fsO", url)),
            ("ours", (LAUNCHER, "fetch", served / "w.wdl", f"files={url}")),
        ):
            os.sync()
            timings[name].append(bench.time(*command, cwd=(folder := bench.folder())))
            shutil.rmtree(folder)
    server.shutdown()
    shutil.rmtree(served)
    curl, ours = (statistics.median(timing.seconds for timing in timings[name]) for name in ("curl", "ours"))
    yield Figure(
        "Download 2 GiB over loopback", f"{ours:.2f} s; curl {curl:.2f} s", "at most 1.5 times curl", ours <= 1.5 * curl
    )
    yield at_most("Its memory", max(timing.peak_mb for timing in timings["ours"]), 100, "MB")


def upload(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder()
    (folder / "w.wdl").write_text(FILES)
    with (folder / "big.bam").open("wb") as big:
        big.writelines([os.urandom(2**20)] * 1024)
    cloud = (
        "-b",
        "aws",
        "--aws-out-dir",
        "s3://lab/out",
        "--aws-batch-arn",
        "arn:aws:batch:us-east-1:123456789012:job-queue/q",
    )
    with bench.lab("s3") as env:
        timing = bench.time(LAUNCHER, "fetch", "w.wdl", "files=big.bam", *cloud, cwd=folder, env=env)
    shutil.rmtree(folder)
    yield Figure("Memory to upload 1 GiB to the S3 emulator", f"{timing.peak_mb:.0f} MB")


def troubleshoot(bench: Bench) -> Iterator[Figure]:
    timings = []
    for shards in (10_000, 100_000):
        file = write_metadata(bench.folder(), shards)
        size_mb = file.stat().st_size / 1e6
        timings.append((bench.median(LAUNCHER, "troubleshoot", file), size_mb))
        shutil.rmtree(file.parent)
    (small, size_mb), (large, _) = timings
    yield at_most(f"Troubleshoot 10,000 shards, 500 failed ({size_mb:.0f} MB)", small.seconds, 1, "s")
    yield at_most("Its memory", small.peak_mb, 200, "MB")
    yield at_most("Its length", len(small.out.splitlines()), 60, "lines")
    yield linear("Troubleshoot 100,000 shards", "10,000", small.seconds, large.seconds)


def write_metadata(root: Path, shards: int) -> Path:
    """Metadata shaped like Cromwell's. One shard in twenty failed, and has its stderr on disk."""
    moment = "2026-01-01T00:00:00.000Z"
    bulk = {
        "backend": "Local",
        "start": moment,
        "end": moment,
        "runtimeAttributes": {"cpu": "1", "memory": "4 GB", "maxRetries": "0", "continueOnReturnCode": "0"},
        "commandLine": "set -e\naligner --threads 1 --index genome.idx reads.fastq.gz > aligned.bam\n" * 8,
        "callCaching": {"hit": False, "hashes": {"input": {f"File input_{n}": "0" * 32 for n in range(20)}}},
        "executionEvents": [{"description": "RunningJob", "startTime": moment, "endTime": moment}] * 12,
    }
    with (root / "metadata.json").open("w") as out:
        out.write('{"id": "0", "workflowName": "w", "status": "Failed", "calls": {"w.align": [')
        for index in range(shards):
            folder = root / f"call-align/shard-{index}"
            call = {"shardIndex": index, "attempt": 1, "executionStatus": "Done", "returnCode": 0, "jobId": str(index)}
            call |= {
                "callRoot": str(folder),
                "stderr": f"{folder}/execution/stderr",
                "stdout": f"{folder}/execution/stdout",
            }
            if index % 20 == 7:
                (folder / "execution").mkdir(parents=True)
                (folder / "execution/stderr").write_text(
                    f"reading chunk {index}\n" * 30 + f"error: bad record {index}\n"
                )
                failure = {"message": f"Job w.align:{index}:1 exited with return code 1", "causedBy": []}
                call |= {"executionStatus": "Failed", "returnCode": 1, "failures": [failure]}
            out.write(("," if index else "") + json.dumps(call | bulk))
        out.write("]}}")
    return root / "metadata.json"


CASES = {case.__name__: case for case in (start, validate, download, upload, troubleshoot)}
