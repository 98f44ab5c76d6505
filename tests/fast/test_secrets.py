"""What counts as a secret, what only looks like one, and how it is told in text."""

import base64
import json
import shlex
import subprocess
from unittest import mock
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caper_like import api
from caper_like.base import secret_names
from caper_like.base.secret_names import names_a_secret
from caper_like.base.secret_values import FoundSecrets, contents_of
from caper_like.base.urls import without_credentials
from caper_like.diagnose.secrets import Secrets
from caper_like.runs import index, secret_record
from caper_like.wdl.reading.secrets import WdlSecrets
from tests.support.cli import write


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
    secret = (
        "access_key password awsKey aws_key API_TOKEN client_secret DB_PASS GITHUB_PAT credentials fs.s3a.secret.key"
    )
    plain = "secreted_proteins secretome max_tokens gene_key cell_type_key key two_pass monkey token_counts n_tokens"
    about_one = "secret_name password_length tokenCounts"
    assert list(filter(names_a_secret, f"{secret} {plain} {about_one}".split())) == secret.split()


@pytest.mark.parametrize(
    ("values", "secrets"),
    [
        ({"token_wf.get_token.reads": "liver", "w.t.password": "hunter2"}, ["hunter2"]),
        ({"w.conf": {"fs.s3a.secret.key": "hunter2", "fs.s3a.endpoint": "s3.test"}}, ["hunter2"]),
        ({"w.credentials": {"user": "ana_smith", "host": "db.test", "pin": 123456}}, ["123456"]),
        ({"w.env": [{"left": "API_KEY", "right": "hunter2"}, {"left": "LANG", "right": "en_GB"}]}, ["hunter2"]),
        ({"w.args": "--db-password swordfish --threads 4", "w.by": "--sort_key position"}, ["swordfish"]),
        (
            {"w.db": "postgresql://ana:hunter2@db.test/x", "w.url": "https://x.test/a?token=abc123"},
            ["abc123", "hunter2"],
        ),
        ({"w.credentials": '{"type": "service_account", "private_key": "hunter2"}'}, ["hunter2"]),
        ({"w.contrast_key": "treatment", "w.output_key": "Liver01a.bam", "w.lims_key": "q8Zr71xKp"}, ["q8Zr71xKp"]),
        ({"w.tokens": ["Liver01", "L001"], "w.genes": {"secretogranin": "present"}}, []),
        ({"w.args": "--token-file gdc-user-token.txt --no-password variants_db --password-stdin quay.io"}, []),
        ({"w.args": '-H "X-Auth-Token: hunter2" -H "Authorization: Bearer hunter3"'}, ["hunter2", "hunter3"]),
        ({"w.password": "", "w.token": "none", "w.api_key": 5, "w.secret": True, "w.credentials": "/etc"}, []),
    ],
)
def test_values(values, secrets):
    (found := FoundSecrets()).in_values(values)
    assert sorted(found.values) == secrets


@pytest.mark.parametrize(
    "text",
    ["hunter2==\r\n", "[default]\nregion = eu-west-1\naws_secret_access_key = hunter2==\n", '{"a": "hunter2=="}'],
)
def test_a_file_under_a_secrets_name(text):
    assert list(contents_of({str(write("file", text)): "credentials"})) == ["hunter2=="]


@pytest.mark.parametrize(
    "text",
    ["machine lims.test\nlogin ana\npassword {}\n", "ana@lab.test\n{}\n", "Access key ID,Secret access key\nana,{}\n"],
)
def test_such_a_file_with_several_lines(text):
    assert list(contents_of({str(write("file", text.format("q8Zr71xKp"))): "credentials"})) == ["q8Zr71xKp"]


def test_what_a_wdl_writes_out_and_what_it_computes():
    wdl = """version 1.0
    workflow w {
      input { File login  String? api_key  String password = "written-1" }
      parameter_meta { password: "The password of the database" }
      String token = read_string(login)
      String header = "Bearer " + token
      String chosen_token = select_first([api_key, "written-2"])
      Map[String, String] conf = {"db.password": "written-3", "db.user": "ana_smith"}
      call t { input: secret = "written-4", options = "-H '~{header}'", name = "liver" }
      # old_token = "written-5"
    }
    task t {
      input { String secret  String options  String name }
      command <<< API_KEY=written-6 tool --token ~{secret} --password "$PW"; python -c 'f(token=args.token)' >>>
    }"""
    of_the_wdl = WdlSecrets([wdl], found := FoundSecrets())
    assert sorted(found.values) == [f"written-{number}" for number in range(1, 7)]
    assert of_the_wdl.computed[:1] == ["token"]
    assert {key: set(around) for key, around in of_the_wdl.carriers.items()} == {"t.options": {"Bearer ", "-H '", "'"}}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ftp://ana:pw@host/a postgresql://ana:pw@host", "ftp://ana:HIDDEN@host/a postgresql://ana:HIDDEN@host"),
        ("-H 'Authorization: Bearer abc' x", "-H 'Authorization: Bearer HIDDEN' x"),
        ("tool --db-password pw --token --fast", "tool --db-password HIDDEN --token --fast"),
        ('password="two words" token=a b', 'password="HIDDEN" token=HIDDEN b'),
        ('cmd="tool --password=abc"', 'cmd="tool --password=HIDDEN"'),
        ("got \x1b[31mGenomics\x1b[0m2024-lab", "got HIDDEN"),
        ("refused 'Genomics...' and ...ics2024-lab", "refused 'HIDDEN...' and ...HIDDEN"),
        ("secreted_proteins=412 http://host:80/a@b", "secreted_proteins=412 http://host:80/a@b"),
        ("10x Genomics n_tokens=5000000 token_counts=a.tsv tokens=12", None),
    ],
)
def test_text(text, shown):
    assert Secrets(["Genomics2024-lab"]).hide_in_a_log(text) == (shown or text)


ODD = "'\"\\$`&<> /+=%#!*é,;~"
PARTS = ("Xq7Zk", "Wv3Jm", "Ry8Pb")
secrets = st.lists(st.text(ODD, max_size=3), min_size=2, max_size=2).map(
    lambda odd: PARTS[0] + odd[0] + PARTS[1] + odd[1] + PARTS[2]
)


def is_gone(text):
    return "HIDDEN" in text and not any(part in text for part in PARTS)


@given(secrets, st.integers(8, 14))
def test_every_spelling_is_hidden(secret, kept):
    spelt = [secret, shlex.quote(secret), repr(secret), json.dumps(secret), json.dumps(json.dumps([secret]))]
    spelt += [quote(secret), quote_plus(secret), f"{secret[:kept]}...", f"...{secret[-kept:]}"]
    hide = Secrets([secret]).hide_in_a_log
    assert [text for text in spelt if not is_gone(hide(f"got {text} here"))] == []
    for user in ("a", "an", "ana"):
        header = base64.b64encode(f"{user}:{secret}".encode()).decode()
        assert len(hide(header).replace("HIDDEN", "")) <= 12


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_so_are_those_of_bash(locale):
    every = [PARTS[0] + one + PARTS[1] + other + PARTS[2] for one in ODD for other in "'é$"]
    script = 'for s; do (set -x; : "$s") 2>&1; printf "%q\\n" "$s"; declare -p s; done'
    said = subprocess.run(["bash", "-c", script, "-", *every], capture_output=True, env={"LC_ALL": locale}, check=True)
    lines = said.stdout.decode().splitlines()
    hidden = [Secrets([every[number // 3]]).hide(line) for number, line in enumerate(lines)]
    assert len(lines) == 3 * len(every) and [line for line in hidden if not is_gone(line)] == []


@pytest.mark.usefixtures("embedded")
def test_a_reused_task_brings_its_runs_secrets_and_no_other_run_is_read(monkeypatch):
    task = f"task t {{ command <<< cat {write('note', 'hunter1hunter1').absolute()} >>> }}"
    wdl = write("w.wdl", f'version 1.0\nworkflow w {{ input {{ String api_token = "" }} call t }}\n{task}')
    first, _ = (api.run(wdl, inputs={"w.api_token": f"hunter{n}hunter{n}"}) for n in (1, 2))
    read, values_in = set(), secret_record._values_in
    monkeypatch.setattr(secret_record, "_values_in", lambda file, version: read.add(file) or values_in(file, version))
    last = index.with_id(api.run(wdl).run)
    assert list(secret_record.read(last).values) == ["hunter1hunter1"]
    assert [file.rpartition("/")[2] for file in read] == [first.id]


NAME_PARTS = [
    "pass",
    "word",
    "secret",
    "token",
    "credential",
    "authorization",
    "api",
    "key",
    "pwd",
    "pw",
    "pat",
    "db",
    "hub",
    "aws",
    "user",
    "s",
    "_",
    "-",
    "Key",
    "Pw",
]


@given(st.lists(st.sampled_from(NAME_PARTS), max_size=4).map("".join))
def test_the_quick_look_at_a_name_passes_over_no_secret(name):
    with mock.patch.object(secret_names, "_CLUES_IN_A_NAME", ("",)):
        after_a_full_look = names_a_secret.__wrapped__(name)
    assert names_a_secret(name) == after_a_full_look
