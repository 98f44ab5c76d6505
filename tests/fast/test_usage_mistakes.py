import pytest

from tests.support.cli import one_task


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("list --status faild", "Choose from"),
        ("list --hide-result-before yesterday", "is not a time"),
        ("run w.wdl -i a.json -i b.json", "given twice"),
        ("run --singularity no.wdl", "no.wdl: Cannot read"),
        ("outputs last --copy", "Add --to DIR"),
        ("outputs last --to w.wdl", "is a file"),
        ("report last -o .", "is a directory"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(typed, words, launcher):
    one_task("true")
    assert words in launcher(*typed.split(), code=2).err


def test_init_with_a_file_of_ones_own_says_how_to_use_it(launcher):
    assert (
        launcher("init", "gcp", "-c", "g.conf").err == "Edit this file, then test it with: launcher doctor -c g.conf\n"
    )
