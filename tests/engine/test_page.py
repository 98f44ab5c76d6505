"""What the page, the report and the export tell about a run, on each engine."""

import html
import io
import re
import zipfile
from pathlib import Path

import pytest

from tests.support.page import SECRETS, Visitor, link, shown

BROKEN = "shown[1].align[1]"


@pytest.mark.usefixtures("each_engine")
def test_from_a_failed_shard_to_its_cause_and_on_to_the_results(launcher):
    failed = launcher(*shown("breaks=true"), code=1).json["run"]
    visit = Visitor(link(launcher))
    run = visit(f"/runs/{failed}")
    assert f"{BROKEN} kidney " in run.text and "Error: the reads of kidney-1 are truncated" in run.text
    assert re.findall(r'class="tally"[^>]*>([^<]*)', run.source) == ["done", "1 of 6 failed", "not started"]
    assert visit(run.links("liver-0.bam")[0]).text.endswith("ACGT")
    assert "shown.threads default 3" in run.text and "shown.comment not set" in run.text

    task = visit(*run.links(f"See the command and logs of {BROKEN}"))
    assert "cp " in task.text and "kidney-1.bam" in task.text and "100 MB" in task.text
    assert (
        task.ids("log")[:2] == ["stdout", "stderr"] and "aligning kidney-1" in task.text and "\x1b" not in task.source
    )
    assert len(task.links("Attempt")) == 2 and "Why attempt 1 failed" in visit(task.links("Attempt 1")[0]).text

    mended = launcher(*shown()).json["run"]
    run = visit(f"/runs/{mended}")
    assert visit(*run.links("write_lines")).text.endswith("liver kidney")
    assert "/etc/hostname" in run.text and not run.links("hostname") and "shown.zebra 3" in run.text
    assert "[599] 599" in visit(visit(*run.links("Show all")).links("Last")[0]).text
    reused = visit(run.links("shown.index")[-1])
    assert "signing in to db.example" in reused.text
    assert reused.links(f"in run {failed}") == [f"/runs/{failed}?task=shown.index"]

    texts = {"run": run.source, "reused": reused.source, "log": visit(reused.links("Download")[0]).source}
    for name in (failed, mended):
        texts[f"rerun {name}"] = visit(f"/runs/{name}/rerun").source
        texts[f"report {name}"] = Path(launcher("report", name, "-o", "report.html").out.strip()).read_text()
        archive = zipfile.ZipFile(io.BytesIO(visit.press(f"/runs/{name}/export").response.content))
        texts |= {f"{name} {member}": archive.read(member).decode() for member in archive.namelist()}
    assert "db.example" in texts[f"report {failed}"] and "db.example" in texts[f"{failed} metadata.json"]
    assert [place for place, text in texts.items() if any(each[-7:] in html.unescape(text) for each in SECRETS)] == []
