"""What becomes of an error that launcher sets aside."""

import errno
import os
import stat
import zipfile
from pathlib import Path

import pytest

from caper_like.base import debug_log
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Refused, Unavailable
from tests.support.cli import one_task


@pytest.fixture
def log(tmp_path):
    with debug_log.kept_in(tmp_path):
        (tmp_path / debug_log.NAME).unlink(missing_ok=True)  # with the lines of earlier tests
        debug_log._last_logged.clear()
        yield tmp_path / debug_log.NAME


def fail_with(error):
    with ignoring(type(error)):
        raise error


def test_a_line_says_where_and_what_and_only_its_owner_may_read_it(log):
    fail_with(OSError(errno.EIO, "Input/output error", "/data/x"))
    assert "fail_with: OSError: [Errno 5] Input/output error: '/data/x'" in log.read_text()
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_an_absent_file_leaves_no_line_and_another_kind_of_error_is_raised(log):
    with ignoring(OSError):
        os.unlink("missing")
    with pytest.raises(KeyError), ignoring(OSError):
        raise KeyError
    assert not log.exists()


def test_secrets_stay_out(log):
    fail_with(Unavailable("No https://me:hunter22@host/a?X-Amz-Signature=abc123def with --token=s3cr3tvalue1"))
    fail_with(ValueError("invalid literal: 'pa55word'"))
    fail_with(Refused("Expected an Int, not 'pa55word'"))
    text = log.read_text()
    assert "Unavailable: No https://host/a with" in text and "ValueError" in text and "Refused" in text
    assert not any(secret in text for secret in ("hunter22", "abc123def", "s3cr3tvalue1", "pa55word"))


def test_repeats_are_dropped_and_the_file_is_bounded(log, monkeypatch):
    for _ in range(50):
        fail_with(Unavailable("x" * 10_000))
    assert log.read_text().count("\n") == 1
    monkeypatch.setattr(debug_log, "_REPEAT_SECONDS", 0)
    for _ in range(1500):
        fail_with(Unavailable("x" * 600))
    sizes = [file.stat().st_size for file in log.parent.glob("debug.log*")]
    assert len(sizes) == 2 and max(sizes) < debug_log.LARGEST_FILE + 1000


def test_a_log_that_cannot_be_written_or_shown_fails_nothing(log):
    def show(line):
        shown.append(line)
        raise RuntimeError

    shown = []
    log.mkdir()
    with debug_log.shown_by(show):
        fail_with(Unavailable("no"))
    assert len(shown) == 1


@pytest.mark.usefixtures("embedded")
def test_a_runs_lines_are_shown_by_debug_and_exported(launcher):
    spoil = "for log in ../../../../.launcher/runs/*/engine/embedded.log; do rm -f $log; mkdir $log; done"
    wait = "until ls ../../../../.launcher/runs/*/engine/embedded.log; do sleep 0.05; done"
    run = launcher("run", one_task(f"{wait}; {spoil}"), "--debug")
    assert "debug: " in run.err and "IsADirectoryError" in run.err
    launcher("logs", "last", "--export", Path("bug.zip"))
    assert "embedded.log:" in zipfile.ZipFile("bug.zip").read("debug.log").decode()
