"""The embedded engine with its tasks' files on the real S3 server. The real rclone moves them."""

import io
import json
import os
import signal
import uuid
from pathlib import Path

import pytest

from caper_like.embedded.bucket.holds import Holds
from caper_like.reuse.store import Store
from caper_like.runs.intermediate_objects import free_objects
from caper_like.storage.base import error_for_status
from caper_like.storage.choosing import storage_for
from caper_like.storage.s3 import S3Storage
from tests.support import embedded
from tests.support.cli import eventually, write
from tests.support.inside import settings_with
from tests.support.process_service import process_service
from tests.support.registry import Registry
from tests.support.remote import content_of

IMAGE = "localhost/lab/tools:1"

EVERY_KIND_OF_FILE = """version 1.2
workflow w {
  input { File data  File index  Directory folder  File given }
  call make { input: data, index, folder, given, listed = write_lines([data, given]) }
  call use { input: parts = make.parts, tree = make.tree, bam = make.bam, bai = "~{make.bam}.bai" }
  output {
    Array[File] parts = make.parts
    File? absent = make.absent
    File altered = make.altered
    File passed_on = make.passed_on
    File beside = make.beside
    File written = make.written
    Array[String] names = make.names
    Array[Float] sizes = [size(make.parts), size(make.tree), size(given), size(folder), make.own_size]
    String seen = make.seen
    String used = read_string(use.chosen)
  }
}
task make {
  input { File data  File index  Directory folder  File given  File listed }
  command <<<
    set -e
    cd "~{folder}"; find . | sort; cd - >/dev/null
    cmp "~{index}" "~{data}.idx"
    while read -r file; do cat "$file"; done <"~{listed}"
    cat "~{write_lines(["a b"])}"
    mkdir -p out tree/empty tree/inner
    echo 1 >"out/b's.part"; echo 22 >'out/a "x".part'; echo 333 >out/.hidden.part; echo 4444 >tree/inner/leaf
    echo bam >x.bam; echo bai >x.bam.bai; echo junk >junk
    echo more >>"~{given}"
    echo beside >"~{data}.new"; touch -d 2001-01-01 "~{data}.new"
  >>>
  output {
    Array[File] parts = glob("out/*.{part,none}")
    File? absent = "absent"
    Directory tree = "tree"
    File bam = "x.bam"
    File altered = given
    File passed_on = index
    File beside = "~{data}.new"
    File written = write_lines([basename(bam)])
    Array[String] names = [basename(parts[0]), basename(parts[1])]
    Float own_size = size(parts[0]) + size(data)
    String seen = read_string(stdout())
  }
  runtime { disks: "local-disk 10 SSD"  preemptible: 2 }
}
task use {
  input { Array[File] parts  Directory tree  File bam  File bai }
  command <<<
    cat "~{write_lines(parts)}" | while read -r file; do cat "$file"; done >$$.txt
    (cd "~{tree}"; find . | sort; cat "~{bam}.bai") >>$$.txt
    echo $$.txt
  >>>
  output { File chosen = read_string(stdout()) }
}
"""

CHAIN = """version 1.1
workflow w {
  input { File reads  String note = ""  String hook = "true" }
  call first { input: reads, hook }
  call second { input: middle = first.middle, note, lines = read_int(first.count) }
  output { File last = second.last }
}
task first {
  input { File reads  String hook }
  command <<< ~{hook}; tac "~{reads}" >middle.txt; wc -l <middle.txt >count.txt >>>
  output { File middle = "middle.txt"  File count = "count.txt" }
}
task second {
  input { File middle  String note  Int lines }
  command <<< (cat "~{middle}"; echo ~{lines} ~{size(middle)} ~{note}) >last.txt >>>
  output { File last = "last.txt" }
}
"""


@pytest.fixture
def service(lab, monkeypatch, tmp_path):
    monkeypatch.setenv("LAUNCHER_DOCKER", IMAGE)
    with process_service(lab, monkeypatch, tmp_path / "jobs") as stand_in:
        yield stand_in


@pytest.fixture
def transfers(monkeypatch):
    """The names of the objects that this process has downloaded and uploaded."""
    seen = {"open": [], "write": []}

    def watch(name):
        original = getattr(S3Storage, name)

        def watched(self, url, *arguments, **options):
            seen[name].append(os.path.basename(url))
            return original(self, url, *arguments, **options)

        monkeypatch.setattr(S3Storage, name, watched)

    for name in seen:
        watch(name)
    return seen


def bucket():
    return storage_for("s3://", settings_with())


def out_dir():
    return os.environ["LAUNCHER_KUBERNETES_OUT_DIR"]


def put(url, content):
    bucket().write(url, io.BytesIO(content))
    return url


def named(name):
    return [url for url in bucket().list(out_dir()) if url.endswith(f"/{name}")]


def with_contents(value):
    if isinstance(value, dict):
        return {key: with_contents(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_contents(item) for item in value]
    if isinstance(value, str) and value.startswith(("/", "s3://")):
        return os.path.basename(value), Path(value).read_bytes() if value[0] == "/" else content_of(value)
    return value


def ran(inputs, **settings):
    """The calls that were not reused, and the last file."""
    ended = embedded.run(CHAIN, inputs, **settings)
    assert ended.status == "Succeeded", embedded.failure(ended)
    return [name for name, hits in embedded.reused(ended).items() if not all(hits)], content_of(ended.outputs["w.last"])


def planned(launcher, *arguments):
    calls = launcher("plan", "w.wdl", *arguments, "--json").json["calls"]
    return [call["action"] for call in calls]


def test_every_kind_of_file_gives_what_a_local_run_does(service, transfers, monkeypatch):
    write("folder/in ner/one", "1")
    Path("folder/empty").mkdir()
    inputs = {
        "w.data": str(write("my reads/it's.txt", "data\n")),
        "w.index": str(write("my reads/it's.txt.idx", "index\n")),
        "w.folder": str(Path("folder").absolute()),
        "w.given": put(f"{out_dir()}-inputs/given here.txt", b"given\n"),
    }
    remote = embedded.outputs(EVERY_KIND_OF_FILE, inputs)
    assert {name for name in transfers["open"] if not name[0].isdigit()} == {"results.json", "stdout"}
    assert remote["passed_on"] == inputs["w.index"]
    assert named("x.bam.bai") and not named("junk")
    (record,) = Path().glob("w/*/call-make/.launcher/job.json")
    attributes = json.loads(record.read_text())["task"]["attributes"]
    assert (attributes["disks"], attributes["preemptible"]) == ("local-disk 10 SSD", "2")

    assert embedded.outputs(EVERY_KIND_OF_FILE, inputs) == remote
    assert len(service.names()) == 2

    monkeypatch.delenv("LAUNCHER_DOCKER")
    local = embedded.outputs(EVERY_KIND_OF_FILE, inputs, backend="local")
    assert with_contents(remote) == with_contents(local)
    assert content_of(inputs["w.given"]) == b"given\n"


def test_names_with_rclones_own_escape_pass_between_tasks(service):
    wdl = r"""version 1.2
    workflow w { call make  call use { input: file = make.file, tree = make.tree }
      output { File file = make.file  String seen = use.seen } }
    task make { command <<< mkdir tree; echo 1 >aXb; echo 2 >tree/cXd; echo 3 >tree/P >>>
      output { File file = "aXb"  Directory tree = "tree" } }
    task use { input { File file  Directory tree }
      command <<< cat $(dirname ~{file})/aXb ~{tree}/cXd ~{tree}/P >>>
      output { String seen = read_string(stdout()) } }"""
    found = embedded.outputs(wdl.replace("X", "\u201b").replace("/P", "/\u240a\uff0f"), {})
    assert (content_of(found["file"]), found["seen"].split()) == (b"1\n", ["1", "2", "3"])


def test_reuse_follows_the_inputs_and_the_bucket(service, transfers, launcher, monkeypatch):
    reads = write("reads.txt", "a\nb\n")
    inputs = {"w.reads": str(reads)}
    assert ran(inputs) == (["first", "second"], b"b\na\n2 4.000000\n")
    assert planned(launcher, f"reads={reads}") == ["reuse", "reuse"]
    assert planned(launcher, f"reads={reads}", "note=x") == ["reuse", "run"]
    assert "middle.txt" not in transfers["open"]

    # The same content is made again, so what follows it stands.
    put(named("middle.txt")[0], b"x\ny\n")
    assert ran(inputs) == (["first"], b"b\na\n2 4.000000\n")
    assert transfers["write"].count("reads.txt") == 1

    bucket().delete(named("last.txt"))
    assert ran(inputs) == (["second"], b"b\na\n2 4.000000\n")

    before = reads.stat()
    reads.write_text("c\nd\n")
    os.utime(reads, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert planned(launcher, f"reads={reads}") == ["run", "wait"]
    assert len(named("reads.txt")) == 1
    assert ran(inputs) == (["first", "second"], b"d\nc\n2 4.000000\n")

    assert planned(launcher, f"reads={reads}", "--force", "second") == ["reuse", "run"]
    assert planned(launcher, f"reads={reads}", "--docker", "localhost/lab/tools:2") == ["run", "wait"]
    assert planned(launcher, f"reads={reads}", "--kubernetes-out-dir", f"{out_dir()}-2") == ["run", "wait"]
    monkeypatch.delenv("LAUNCHER_DOCKER")
    assert planned(launcher, f"reads={reads}", "-b", "local") == ["run", "wait"]


def test_a_task_is_reused_while_its_tag_means_the_same_image(service, launcher, monkeypatch):
    wdl = "version 1.1\nworkflow w { call t }\ntask t { command <<< true >>> }"

    def is_run():
        before = len(service.names())
        embedded.outputs(wdl, {})
        return len(service.names()) > before

    with Registry() as registry:
        name = f"{registry.address}/lab/tools"
        monkeypatch.setenv("LAUNCHER_DOCKER", name)
        registry.push("lab/tools:latest", b"first")
        with monkeypatch.context() as unasked:
            unasked.setenv("LAUNCHER_ASK_REGISTRIES", "none")
            assert is_run()
        assert not registry.requests
        assert not is_run()
        second = registry.push("lab/tools:latest", b"second")
        assert planned(launcher) == ["run"]
        assert is_run()
        assert service.images() == {name, f"{name}@{second}"}
        assert not is_run()
        registry.push("lab/tools:latest", b"first")
        assert not is_run()
        registry.login = "ana:unknown"
        assert is_run()


def test_intermediates_are_deleted_unless_held_and_made_again_when_needed(service, launcher):
    inputs = {"w.reads": put(f"{out_dir()}-inputs/reads.txt", b"a\n")}
    assert ran(inputs, delete_intermediates=True) == (["first", "second"], b"a\n1 2.000000\n")
    assert not named("middle.txt") and not named("count.txt")
    assert ran(inputs, delete_intermediates=True)[0] == []

    options = write("options.json", {"final_workflow_outputs_dir": "copies", "use_relative_output_paths": True})
    launcher("run", "w.wdl", f"reads={inputs['w.reads']}", "note=x", "-o", options)
    assert Path("copies/last.txt").read_text() == "a\n1 2.000000 x\n"
    assert len(service.names()) == 4

    # That run keeps its files, also from one that is done with them.
    assert ran(inputs | {"w.note": "x"}, delete_intermediates=True)[0] == []
    assert named("middle.txt") and content_of(inputs["w.reads"]) == b"a\n"


def test_a_killed_runs_finished_job_serves_both_it_and_another_run(service, launcher):
    reads, started, go = write("reads.txt", "a\n"), Path("started").absolute(), Path("go").absolute()
    hook = f"hook=touch {started}; until [ -e {go} ]; do sleep 0.1; done"
    host = launcher.start("run", write("w.wdl", CHAIN), f"reads={reads}", hook)
    eventually(started.exists)
    host.popen.send_signal(signal.SIGKILL)
    host.popen.wait()
    go.touch()
    eventually(lambda: not service.running())
    assert planned(launcher, f"reads={reads}", hook) == ["reuse", "run"]
    launcher("resume", "last")
    eventually(lambda: launcher.statuses() == ["Succeeded"])
    assert [content_of(url) for url in named("last.txt")] == [b"a\n1 2.000000\n"]
    assert len(service.names()) == 2


def test_an_input_that_is_replaced_under_a_task_fails_it(service, launcher):
    reads, started, go = put(f"{out_dir()}/reads.txt", b"a\n"), Path("started").absolute(), Path("go").absolute()
    hook = f"hook=touch {started}; until [ -e {go} ]; do sleep 0.1; done"
    host = launcher.start("run", write("w.wdl", CHAIN), f"reads={reads}", hook)
    eventually(started.exists)
    put(reads, b"b\n")
    go.touch()
    assert "reads.txt was replaced during the run" in host.wait(1).err
    put(reads, b"a\n")
    assert planned(launcher, f"reads={reads}", hook) == ["run", "wait"]


def test_a_folder_in_a_bucket_is_an_input_and_an_outage_is_waited_out(service, launcher, monkeypatch):
    folder = os.path.dirname(put(f"{out_dir()}-inputs/index/a b.txt", b"a\n"))
    wdl = """version 1.2
    workflow w { input { Directory folder }  call t { input: folder }  output { File all = t.all } }
    task t { input { Directory folder }  command <<< cat ~{folder}/* >all >>>  output { File all = "all" } }"""
    failures, listed = [503, 503, 403, 403], S3Storage.list

    def list_badly(self, url):
        if failures and url.endswith("/execution"):
            raise error_for_status(failures.pop(), "Sign in.")
        return listed(self, url)

    monkeypatch.setattr(S3Storage, "list", list_badly)
    assert content_of(embedded.outputs(wdl, {"w.folder": folder})["all"]) == b"a\n"
    assert not failures and len(service.names()) == 1
    assert planned(launcher, f"folder={folder}") == ["reuse"]
    put(f"{folder}/new.txt", b"b\n")
    assert planned(launcher, f"folder={folder}") == ["run"]
    assert "There is nothing in" in launcher("plan", "w.wdl", f"folder={folder}-not", code=2).err


def test_an_object_is_deleted_by_the_last_run_that_holds_it(seaweedfs):
    settings, project = settings_with(), Path.cwd()
    maker, reuser = (f"{project}/w/{uuid.uuid4()}" for _ in range(2))
    os.makedirs(reuser)
    work = f"{seaweedfs}{maker.removeprefix(str(project))}/call-t/execution"
    file, member, neighbour = (put(f"{work}/{name}", b"x") for name in ("a", "tree/b", "a.txt"))
    store, outputs = Store.of(settings), [file, f"{work}/tree"]
    os.makedirs(store.folder)
    assert all(map(Holds(store, seaweedfs, str(project), reuser).take, outputs))
    free_objects(maker, outputs, settings)
    assert set(bucket().list(work)) == {file, member, neighbour} and not store.is_being_deleted(file)
    free_objects(reuser, outputs, settings)
    assert set(bucket().list(work)) == {neighbour} and store.is_being_deleted(file)


def test_a_study_is_run_in_steps_and_joined(service, launcher):
    sheet = write("samples.tsv", f"sample\treads\none\t{write('1.txt', '1')}\ntwo\t{write('2.txt', '22')}\n")
    study = ("run", write("w.wdl", CHAIN), "--samples", sheet, "-s", "mice", "--delete-intermediates")
    launcher(*study, "--until", "first")
    assert (len(service.names()), len(named("middle.txt"))) == (2, 2)
    launcher(*study)
    launcher(*study)
    assert len(service.names()) == 4

    joint = """version 1.0
    workflow j { input { Array[File] all  File streamed }  call t { input: all = all, streamed = streamed } }
    task t {
      input { Array[File] all  File streamed }
      File list = write_lines(all)
      parameter_meta { streamed: { localization_optional: true } }
      command <<< xargs cat <~{list}; echo ~{streamed} >>>
      output { String text = read_string(stdout()) }
    }"""
    streamed = put(f"{out_dir()}/streamed.bam", b"x")
    command = ("run", write("j.wdl", joint), "--from", "mice", "all=@last", f"streamed={streamed}")
    assert launcher(*command).json["outputs"] == {"j.t.text": f"10 1.000000\n220 2.000000\n{streamed}"}
    launcher(*command)
    assert len(service.names()) == 5
