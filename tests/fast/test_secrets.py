"""What counts as a secret, and what only looks like one."""

from pathlib import Path

import pytest

from caper_like.base.secret_names import names_a_secret
from caper_like.base.urls import without_credentials
from caper_like.diagnose.secrets import Secrets
from tests.support.cli import write
from tests.support.page import Visitor, link


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("?sp=human&st=1&skip=2&expires=never", "?sp=human&st=1&skip=2&expires=never"),
        ("?sp=human&token=a", "?sp=human"),
        ("?sp=r&st=2026&se=2027&sv=1&sig=a&part=2", "?part=2"),
        ("?Expires=1&Policy=a&Signature=b&Key-Pair-Id=c", ""),
    ],
)
def test_a_url_keeps_what_names_its_file(query, kept):
    assert without_credentials(f"https://files.test/genes.tsv{query}") == f"https://files.test/genes.tsv{kept}"


def test_names():
    secret = "w.t.access_key password awsKey aws_key API_TOKEN client_secret DB_PASS GITHUB_PAT credentials"
    plain = "secreted_proteins secretome max_tokens gene_key cell_type_key key two_pass monkey token_wf.t.reads"
    assert list(filter(names_a_secret, f"{secret} {plain}".split())) == secret.split()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ftp://ana:pw@host/a postgresql://ana:pw@host", "ftp://ana:HIDDEN@host/a postgresql://ana:HIDDEN@host"),
        ("-H 'Authorization: Bearer abc' x", "-H 'Authorization: Bearer HIDDEN' x"),
        ("tool --db-password pw --token --fast", "tool --db-password HIDDEN --token --fast"),
        ('password="two words" token=a b', 'password="HIDDEN" token=HIDDEN b'),
        ("got \x1b[31mhunter\x1b[0m2-in-a-list", "got HIDDEN"),
        ("secreted_proteins=412 http://host:80/a@b", "secreted_proteins=412 http://host:80/a@b"),
    ],
)
def test_text(text, shown):
    assert Secrets({"things": ["a", {"password": "hunter2-in-a-list"}]}).hide_in_a_log(text) == shown


@pytest.mark.usefixtures("embedded")
def test_a_secret_that_the_workflow_computes(launcher, monkeypatch):
    wdl = """version 1.0
    workflow w { input { File login } call t { input: api_token = read_string(login) } output { String session_token = t.out } }
    task t { input { String api_token } command <<< echo ~{api_token} >&2; echo hunter3 >>> output { String out = read_string(stdout()) } }"""
    monkeypatch.setenv("DATABASE_URL", "postgresql://ana:hunter4@host/db")
    run = launcher("run", write("w.wdl", wdl), f"login={write('login', 'hunter2')}").json
    stderr = Path(run["metadata"]).with_name("call-t") / "execution/stderr"
    assert Visitor(link(launcher))(f"/runs/{run['run']}/view", path=stderr).text.endswith("stderr HIDDEN")
    launcher("outputs", "last", "--to", "results")
    assert "session_token\tHIDDEN" in Path("results/manifest.tsv").read_text()
    assert "hunter4" not in Path(f".launcher/runs/{run['run']}/environment.json").read_text()
