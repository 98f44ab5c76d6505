from tests.support.cli import write


def test_a_wdl_that_only_womtool_accepts_runs_with_its_inputs_localized(launcher, web, monkeypatch):
    # We refuse text as a Boolean at once, and Cromwell only once it comes to that.
    monkeypatch.delenv("LAUNCHER_ENGINE")
    write(
        "w.wdl",
        """version 1.0
        struct Sample { File reads }
        workflow w { input { Array[Sample] samples  Object extra  String link }
          if (false) { Boolean never = "true" }
          output { String text = read_string(samples[0].reads)  String same = link  Int n = extra.n } }""",
    )
    url = web.serve("/a.fq", "ACGT")
    inputs = {"samples": [{"reads": url}], "extra": {"n": 2}, "link": url}
    assert launcher("run", "w.wdl", "-i", write("in.json", inputs)).json["outputs"] == {
        "w.text": "ACGT",
        "w.same": url,
        "w.n": 2,
    }
    assert "w.link (String) is missing" in launcher("validate", "w.wdl", "samples=[]", code=2).err


def test_what_both_refuse_is_reported_with_its_line(launcher):
    write("w.wdl", "version 1.0\nworkflow w {\n  input { Int? a }\n  Int b = a\n}")
    assert "w.wdl:4" in launcher("validate", "w.wdl", code=2).err


def test_strict_asks_womtool_about_what_we_accept(launcher):
    write("w.wdl", 'version 1.0\nworkflow w {\n  String c = "x" + true\n}')
    launcher("validate", "w.wdl")
    assert "Womtool refuses" in launcher("validate", "w.wdl", "--strict", code=2).err
