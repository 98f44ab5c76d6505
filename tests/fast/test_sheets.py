import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from caper_like.localize import localizer, sheets
from tests.support.cli import write
from tests.support.inside import checked, problems_of, settings_with

WDL = """version 1.0
struct S { File file  String link }
workflow w { input { File? sheet  Map[File, Array[Pair[S, String]]]? nested  String? link } }
"""


def localize(inputs, **flags):
    result = checked(write("w.wdl", WDL), write("in.json", inputs), settings=settings_with(**flags))
    return result.localizer.localize(result.inputs, result.interface)


def test_files_are_localized_by_type_and_strings_only_when_asked(serve):
    url = serve("/a.fq", "a")
    inputs = {"nested": {url: [{"left": {"file": url, "link": url}, "right": url}]}, "link": url}
    values, downloads, _ = astuple(localize(inputs))
    path = str(downloads[url])
    assert values == {"w.nested": {path: [{"left": {"file": path, "link": url}, "right": url}]}, "w.link": url}
    assert url not in json.dumps(localize(inputs, localize_strings=True).values)
    assert localize(inputs, no_deepcopy=True).values["w.nested"] == inputs["nested"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("genome.tsv", "ref\tURL\nregex\tchr[\\dXY]+\nnote\tsee http://x.invalid/page\n"),
        ("genome.TSV", "\ufeffURL\t1\r\n\r\nref\t URL \r\nlast\tURL"),
        ("samples.csv", 'a,"URL","x, http://x.invalid/y"\n"say ""hi"",\nhttp://x.invalid/z",URL,3\n'),
        ("samples.csv", "name;fastq;ratio\nliver;URL;1,5\n"),
        ("samples.csv", "name\tfastq\nliver\tURL\n"),
        ("samples.json", '{"a": ["URL", "see http://x.invalid/"],\n  "http://x.invalid/key" : 1.50, "b":"URL"}'),
    ],
)
def test_only_the_cells_with_urls_change(serve, name, text):
    url = serve("/ref.fa", "ACGT")
    sheet = write(name, text.replace("URL", url))
    values, downloads, mentioned = astuple(localize({"sheet": name}))
    assert Path(values["w.sheet"]).read_bytes() == text.replace("URL", str(downloads[url])).encode()
    assert Path(values["w.sheet"]).name == name and sheet.read_bytes() == text.replace("URL", url).encode()
    assert str(downloads[url]) in mentioned


def test_the_copy_keeps_its_time_until_something_beneath_it_changes(serve):
    inner = serve("/inner.csv", serve("/ref.fa", "ACGT"))
    sheet = serve("/genome.tsv", f"more\t{inner}\n")

    def time_of_copy():
        return Path(localize({"sheet": sheet}).values["w.sheet"]).stat().st_mtime_ns

    first = time_of_copy()
    assert time_of_copy() == first
    serve("/ref.fa", "TTTT")
    assert time_of_copy() != first


def test_a_sheet_without_urls_is_used_in_place(work):
    write("genome.tsv", f"ref\t{work}/ref.fa\n")
    values, _, mentioned = astuple(localize({"sheet": "genome.tsv"}))
    assert (values["w.sheet"], mentioned) == (f"{work}/genome.tsv", [f"{work}/ref.fa"])


def test_sheets_that_name_each_other(serve):
    a = serve("/a.tsv", "http://files.test/b.tsv\n")
    serve("/b.tsv", f"{a}\n")
    copy = Path(localize({"sheet": a}).values["w.sheet"])
    assert Path(copy.read_text().strip()).read_text().strip() == str(copy)


def test_a_dead_url_in_a_local_sheet_is_found_before_any_download(serve):
    write("genome.tsv", f"{serve('/a.fa', 'A')}\n{serve('/gone.fa', status=404)}\n")
    (problem,) = problems_of(localize, {"sheet": "genome.tsv"})
    assert problem.place.source.endswith("genome.tsv") and "gone.fa" in problem.message
    assert not list(Path.cwd().rglob("a.fa"))


def test_the_limits_are_named(serve, monkeypatch):
    for depth in range(13):
        serve(f"/{depth}.tsv", f"http://files.test/{depth + 1}.tsv")
    assert "10 deep" in problems_of(localize, {"sheet": "http://files.test/0.tsv"})[0].message
    monkeypatch.setattr(localizer, "MOST_LOCATIONS", 2)
    write("links.tsv", "".join(f"http://files.test/{n}\n" for n in range(3)))
    assert "--no-deepcopy" in problems_of(localize, {"sheet": "links.tsv"})[0].advice


def test_a_url_is_found_at_any_block_boundary(monkeypatch):
    monkeypatch.setattr(sheets, "_BLOCK", 7)
    sheet = write("big.tsv", "".join(f"{'x' * n}\ts3://b/{n}\n" for n in range(20)))
    assert list(sheets.locations(sheet)) == [f"s3://b/{n}" for n in range(20)]


CELLS = st.sampled_from(["s3://b/k", 's3://b/a,"b" c']) | st.text('ab ,"\n:').map("x{}".format)


@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=4), min_size=1, max_size=4),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_a_csv_reader_sees_exactly_the_replacements(rows, quoting):
    replacements = {"s3://b/k": "/data/my, dir/k", 's3://b/a,"b" c': '/data/"q"'}
    with open("s.csv", "w", newline="") as file:
        csv.writer(file, quoting=quoting).writerows(rows)
    sheets.rewrite(Path("s.csv"), replacements, output := io.BytesIO())
    expected = [[replacements.get(cell, cell) for cell in row] for row in rows]
    assert list(csv.reader(io.StringIO(output.getvalue().decode(), newline=""))) == expected
