"""Telling a secret by its name. `secreted_proteins` and `gene_key` are biology, and `aws_key` is not."""

import re

HIDDEN = "HIDDEN"
_WORD = (
    r"(?:pass(?:w(?:or)?d|phrase)|secret(?!ed|om|ion|or|in|ase|ag)|(?<!max_)(?<!num_)token(?!i[sz])|credential"
    r"|authori[sz]ation|(?:api|access|account|auth|encryption|licen[cs]e|private|signing|ssh)[_-]?key)"
)
_NAME = re.compile(rf"{_WORD}|[_.-](?:pwd|pw|key)$|(?:db|sql|smtp|ftp|user)_?pass$|(?:hub|lab)_pat$", re.IGNORECASE)
_KEY_OF_DATA = re.compile(
    r"(?:sort|group|join|merge|primary|index|column|lookup|map|batch|label|cluster|layer|obs|obsm|var|public|gene|sample"
    r"|cell|type|condition|counts?|donor|library|feature|spatial|embedding|annotation|metadata|info|id|name)s?_key$",
    re.IGNORECASE,
)
# What stands before the value. Each stays well-formed inside JSON.
_BEFORE_QUOTED = rf"""{_WORD}[\w.-]{{0,40}}\\?["']? ?[=:] ?\\?["']"""
_BEFORE_A_WORD = rf"{_WORD}[\w.-]{{0,40}}=|authorization: (?:bearer|basic|token) |--[\w-]{{0,40}}?{_WORD} (?!-)"
_ASSIGNED = re.compile(rf"""(?i)({_BEFORE_QUOTED})[^\n"'\\]+|({_BEFORE_A_WORD})[^\s"'\\]+""")
_PASSWORD_IN_A_URL = re.compile(r"(://[^\s/:@]{0,200}:)[^\s/@]{1,500}(?=@)")


def names_a_secret(name: str) -> bool:
    """Of an input, a struct's member or a variable. In `workflow.call.input`, only the last name counts."""
    words = re.sub(r"(?<=[a-z])(?=Key$)", "_", name.rpartition(".")[2])
    return bool(_NAME.search(_KEY_OF_DATA.sub("", words)))


def without_assigned_secrets(text: str) -> str:
    """`text` less the value of anything that is named like a secret."""
    return _ASSIGNED.sub(rf"\1\2{HIDDEN}", _PASSWORD_IN_A_URL.sub(rf"\1{HIDDEN}", text))
