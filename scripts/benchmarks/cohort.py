"""A thousand samples from one sheet."""

from collections.abc import Iterator

from benchmarks.harness import LAUNCHER, Bench, Figure, at_most

_TASK = "task t { input { String name  File? after } command <<< echo ~{name} >>> output { File out = stdout() } }"
_TWO_CALLS = "call t as first { input: name = name }  call t as second { input: name = name, after = first.out }"
_ONE_SAMPLE = f"version 1.0\nworkflow w {{ input {{ String name  File reads }} {_TWO_CALLS} }}\n{_TASK}"
_ALL_SAMPLES = (
    f'version 1.0\nworkflow w {{ scatter (i in range(1000)) {{ String name = "S~{{i}}"  {_TWO_CALLS} }} }}\n{_TASK}'
)


def cohort(bench: Bench) -> Iterator[Figure]:
    folder, flags = bench.folder(), ("--engine", "embedded")
    (folder / "one.wdl").write_text(_ONE_SAMPLE)
    (folder / "all.wdl").write_text(_ALL_SAMPLES)
    for number in range(1000):
        (folder / f"{number}.fq").touch()
    for rows in (1, 1000):
        (folder / f"{rows}.tsv").write_text("name\treads\n" + "".join(f"S{n}\t{n}.fq\n" for n in range(rows)))
    one, many = (
        bench.median(LAUNCHER, "validate", "one.wdl", "--samples", f"{rows}.tsv", *flags, cwd=folder).seconds
        for rows in (1, 1000)
    )
    yield Figure("Validate 1,000 rows", f"{many:.2f} s; one row, {one:.2f} s", "under 5 times", many < 5 * one)
    scatter = bench.time(LAUNCHER, "run", folder / "all.wdl", *flags).seconds
    command = (LAUNCHER, "run", "one.wdl", "--samples", "1000.tsv", *flags)
    first, again = (bench.time(*command, cwd=folder) for _ in range(2))
    result = f"{first.seconds:.0f} s; one scatter of as many tasks, {scatter:.0f} s"
    yield Figure("1,000 samples of two tasks", result, "at most twice", first.seconds <= 2 * scatter)
    yield at_most("Its memory", first.peak_mb, 500, "MB")
    yield Figure("The same command again", f"{again.seconds:.1f} s")


CASES = {"cohort": cohort}
