"""Ten times the work must cost at most about ten times as much. Times here are those of the processor."""

import functools
import json
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from http.server import ThreadingHTTPServer
from pathlib import Path

from benchmarks.commands import FILES, HELLO, Files, write_metadata
from benchmarks.harness import LAUNCHER, Bench, Figure, at_most
from benchmarks.workflows import FAN

Costs = Iterator[tuple[str, float]]
_MOST_TIMES = 11
_SUBWORKFLOWS = f"""version 1.0
import "{HELLO}"
workflow w {{ input {{ Int width }} scatter (i in range(width)) {{ call hello.hello {{ input: who = "~{{i}}" }} }} }}"""
_TAKES_ALL = "version 1.0\nworkflow w { input { Array[File] files } call t { input: files = files } }\n"
_TAKES_ALL += "task t { input { Array[File] files } command <<< wc -l ~{write_lines(files)} >>> }"
_READS_A_SHEET = "version 1.0\nworkflow w { input { File sheet } output { Int rows = length(read_tsv(sheet)) } }"
_WITH_FOLDERS = """version 1.2
workflow w { input { Int width  Directory data } scatter (i in range(width)) { BODY } }
task make { input { Int i } command <<< mkdir d; touch d/~{i} >>> output { Directory d = "d" } }
task take { input { Int i  Directory data } command <<< cat ~{data}/~{i} >>> }"""


def _tenfold(small: int, costs: Callable[[int], Costs]) -> Iterator[Figure]:
    seconds: dict[str, list[float]] = defaultdict(list)
    for size in (small, 10 * small):
        for title, cost in costs(size):
            seconds[title].append(cost)
    for title, (few, many) in seconds.items():
        measure, result = title.format(f"{small:,} and {10 * small:,}"), f"{few:.2f} s; {many:.2f} s"
        yield Figure(measure, result, f"at most {_MOST_TIMES} times", many <= _MOST_TIMES * few)


def _cost(bench: Bench, folder: Path, *words: object, env: dict[str, str] | None = None) -> float:
    return bench.time(LAUNCHER, *words, cwd=folder, env=env).cpu_seconds


def shards(bench: Bench) -> Iterator[Figure]:
    def of_a_scatter(width: int) -> Costs:
        cost = functools.partial(_cost, bench, bench.folder())
        yield "Scatter of {} on Cromwell", cost("run", FAN, f"width={width}")
        for command in ("status", "usage", "metadata", "troubleshoot", "cleanup"):
            yield f"`{command}` of it", cost(command, "last")
        yield "`report` of it", cost("report", "last", "-o", "report.html")
        yield "The same again, all reused", cost("run", FAN, f"width={width}")

    def of_subworkflows(width: int) -> Costs:
        (folder := bench.folder()).joinpath("w.wdl").write_text(_SUBWORKFLOWS)
        yield "Scatter of {} subworkflows on Cromwell", _cost(bench, folder, "run", "w.wdl", f"width={width}")

    yield from _tenfold(300, of_a_scatter)
    yield from _tenfold(50, of_subworkflows)


def folders(bench: Bench) -> Iterator[Figure]:
    def cost_of(body: str, width: int, repeats: int = 1) -> float:
        folder = bench.folder()
        (folder / "w.wdl").write_text(_WITH_FOLDERS.replace("BODY", body))
        (folder / "data").mkdir()
        for number in range(width if "data" in body else 0):
            (folder / f"data/{number}").touch()
        words = ("run", "w.wdl", f"width={width}", "data=data", "--engine", "embedded")
        return [_cost(bench, folder, *words) for _ in range(repeats)][-1]

    def of_outputs(width: int) -> Costs:
        yield "Reuse {} `Directory` outputs", cost_of("call make { i }", width, repeats=2)

    def of_inputs(width: int) -> Costs:
        yield "{} shards that each take a `Directory` of as many files", cost_of("call take { i, data }", width)

    yield from _tenfold(1000, of_outputs)
    yield from _tenfold(100, of_inputs)


def history(bench: Bench) -> Iterator[Figure]:
    home, folder = bench.new_home(), bench.folder()
    cost = functools.partial(_cost, bench, folder, env=home)
    real = json.loads(bench.time(LAUNCHER, "run", FAN, "width=200", cwd=folder, env=home).out)

    def of_commands(runs: int) -> Costs:
        for number in range(1, runs):
            _copy_run(real, number, folder, Path(home["LAUNCHER_HOME"]))
        yield "`list` of {} runs of 200 tasks", cost("list")
        yield "`status last` among them", cost("status", "last")
        yield "`cleanup` of them all", cost("cleanup", "*")

    yield from _tenfold(100, of_commands)
    for engine in ("auto", "cromwell"):
        places = {"none": (bench.folder(), bench.new_home()), "many": (folder, home)}
        costs: dict[str, list[float]] = defaultdict(list)
        for turn in range(5):
            for name, (place, its_home) in places.items():
                words = ("run", HELLO, f"who={turn}", "--engine", engine)
                costs[name].append(_cost(bench, place, *words, env=its_home))
        alone, beside = (sorted(each)[2] for each in costs.values())
        title = f"One task beside those 1,000 runs, `--engine {engine}`"
        yield Figure(title, f"{beside:.2f} s; beside none, {alone:.2f} s", "at most 1.2 times", beside <= 1.2 * alone)


def _copy_run(real: dict[str, str], number: int, folder: Path, home: Path) -> None:
    """Its records and its finished calls, under other ids and with other hashes."""
    run, workflow, own = f"r{number:07}", f"{number:08}{real['id'][8:]}", folder / ".launcher"
    if (own / "runs" / run).exists():
        return
    shutil.copytree(own / "runs" / real["run"] / "submitted", own / "runs" / run / "submitted")
    for name in ("runs/{}/run.json", "calls/{}.jsonl"):
        text = (own / name.format(real["run"])).read_text().replace(real["run"], run).replace(real["id"], workflow)
        (own / name.format(run)).write_text(text.replace('"command_hash":"', f'"command_hash":"{number}'))
    (folder / "fan" / workflow).mkdir()
    (home / "index" / run).symlink_to(own / "runs" / run)


def lists(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder()
    cost = functools.partial(_cost, bench, folder)
    for name, text in (("files", FILES), ("all", _TAKES_ALL), ("sheet", _READS_A_SHEET)):
        (folder / f"{name}.wdl").write_text(text)

    def of_inputs(size: int) -> Costs:
        for name in (names := [f"{number}.fastq" for number in range(size)]):
            (folder / name).touch()
        (folder / "in.yaml").write_text("files:\n" + "".join(f"  - {name}\n" for name in names))
        (folder / "sheet.tsv").write_text("".join(f"sample\t{name}\n" for name in names))
        yield "Validate {} files, given as YAML", cost("validate", "files.wdl", "-i", "in.yaml")
        yield "One task that takes them all, on Cromwell", cost("run", "all.wdl", "-i", "in.yaml")
        yield "`read_tsv` of {} rows, on Cromwell", cost("run", "sheet.wdl", "sheet=sheet.tsv")

    def of_downloads(size: int) -> Costs:
        (folder / "urls.tsv").write_text("".join(f"{address}/{number}.fastq\n" for number in range(size)))
        words = ("fetch", "sheet.wdl", "sheet=urls.tsv", "--local-loc-dir", bench.folder())
        yield "`fetch` of a sheet of {} URLs", cost(*words)
        yield "The same again", cost(*words)

    yield from _tenfold(10_000, of_inputs)
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Files, directory=folder)) as server:
        server.handle_error, address = lambda *_: None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield from _tenfold(500, of_downloads)
        server.shutdown()


def lines(bench: Bench) -> Iterator[Figure]:
    (folder := bench.folder()).joinpath("w.wdl").write_text("version 1.0\nworkflow w { input { Array[Int] n } }")
    for title, text in (
        ("Validate 10 MB of JSON: 5 million numbers", '{"n": [' + "1," * 5_000_000 + "] // all\n}"),
        ("Validate 10 MB of YAML: 2.5 million numbers", "n:\n" + "- 1\n" * 2_500_000),
    ):
        (folder / "in").write_text(text)
        timing = bench.time(LAUNCHER, "validate", "w.wdl", "-i", "in", cwd=folder)
        yield Figure(title, f"{timing.cpu_seconds:.1f} s, {timing.peak_mb:.0f} MB")
    metadata = write_metadata(folder, 200)
    for log, bases in zip(sorted(folder.rglob("stderr")), "ACGTNacgtn", strict=True):
        log.write_text("ACGT" * 4000 + bases)
    yield at_most("Troubleshoot ten logs with a line of 16,000 bases", _cost(bench, folder, "debug", metadata), 1, "s")


CASES = {case.__name__: case for case in (shards, folders, history, lists, lines)}
