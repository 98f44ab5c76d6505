"""What counts as a secret, and what only looks like one."""

import pytest

from caper_like.base.urls import without_credentials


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
