"""Telling a secret by its name. `secreted_proteins`, `gene_key` and `n_tokens` are data, and `aws_key` is not."""

import functools
import re
from collections.abc import Iterator

from caper_like.base.lazy import lazy_pattern

HIDDEN = "HIDDEN"
_WORD = lazy_pattern(
    r"pass_?(?:w(?:or)?d|phrase)|secret(?!e|o|i|a[gsr])|token(?!i[sz])|credential|authori[sz]ation"
    r"|(?:api|access|account|auth|encryption|licen[cs]e|private|signing|ssh)_?key"
)
_ENDING = lazy_pattern(r"_(?:pwd|pw)$|(?:db|sql|smtp|ftp|user)_?pass$|(?:hub|lab)_pat$|(?:aws|azure|gcp|ncbi)_key$")
_DOUBTFUL = lazy_pattern(r"_key$|^_*tokens$")
"""As often the name of data, such as `contrast_key`, or the parts of a file's name."""
_NOT_THE_VALUE = lazy_pattern(r"^--no-|[-_](?:file|path|stdin|env|fd|cmd|command)$", re.IGNORECASE)
"""Options that say where a secret is."""
_KEY_OF_DATA = (
    r"(?:sort|group|join|merge|primary|foreign|partition|index|column|row|field|lookup|map|batch|label|cluster|layer|obs"
    r"|obsm|var|public|gene|sample|cell|type|condition|counts?|donor|library|feature|spatial|embedding|annotation"
    r"|metadata|info|format|filter|tag|barcode|umi|object|cache|id|name)s?_key$"
)
_TOKENS_OF_DATA = (
    r"(?:^|_)(?:n|num|number|max|min|total|mean|unique|pad|bos|eos|unk|mask|special|stop)_(?:[a-z]+_)?tokens?(?![a-z])"
    r"|tokens?_(?:counts?|stats|rate|freq[a-z]*|limit|per|table|matrix|embeddings?|report|summary|url|endpoint)(?![a-z])"
)
_ABOUT_A_SECRET = r".*_(?:length|size|type|name|flag|expiry|dir)$"
_NO_SECRET = lazy_pattern(f"{_ABOUT_A_SECRET}|{_KEY_OF_DATA}|{_TOKENS_OF_DATA}")
_CLUES = ("pass", "secret", "token", "credential", "authori", "pw", "_pat", "://")
_CLUES_IN_A_NAME = ("pass", "secret", "token", "credential", "authori", "key")
_ENDINGS_OF_A_NAME = ("_pwd", "_pw", "_pat")
_KEY_IN_A_NAME = lazy_pattern(r"key(?<=[\w.-]key)")

_BEFORE_A_VALUE = lazy_pattern(
    r"(?i:authorization: (?:bearer|basic|token) )|"
    r"""(?<![\w.-])(?P<name>[\w.-]++)(?:\\?["']? ?[=:] ?\\?(?P<quote>["'])|=|(?P<colon>: )|(?P<space> )(?:\\?(?P<opening>["']))?)"""
)
# Each stays well-formed inside JSON.
_QUOTED_VALUE = lazy_pattern(r"""[^\n"'\\]+""")
_BARE_VALUE = lazy_pattern(r"""[^\s"'\\]+""")
_NO_VALUE = lazy_pattern(r"(?:[\d.]{1,5}|true|false|none|null|n/?a)[,;)]?", re.IGNORECASE)
_LIKE_A_KEY = lazy_pattern(r"(?=[A-Za-z\d]{8})[A-Za-z\d]{0,40}?\d[A-Za-z]|[A-Za-z\d+/]{16}")
_FILE_ENDING = lazy_pattern(r"\.[a-z][a-z\d]{0,6}$")
_PASSWORD_IN_A_URL = lazy_pattern(r"://[^\s/:@]{0,200}:([^\s/@]{1,500})(?=@)")


@functools.lru_cache(maxsize=4096)
def names_a_secret(name: str) -> bool:
    """Of a variable, a struct's member or a map's key. For `workflow.call.input`, ask about its last name."""
    words = snake_case(name[-200:])
    has_a_clue = words.endswith(_ENDINGS_OF_A_NAME) or any(map(words.__contains__, _CLUES_IN_A_NAME))
    if not has_a_clue:  # every variable is asked about, and most runs need not compile the patterns
        return False
    return _has_a_secrets_word(words) and _has_a_secrets_word(_NO_SECRET.sub("", words))


def _has_a_secrets_word(words: str) -> bool:
    return bool(_WORD.search(words) or _ENDING.search(words) or _DOUBTFUL.search(words))


def surely_names_a_secret(name: str) -> bool:
    words = snake_case(name[-200:])
    return names_a_secret(name) and bool(_WORD.search(words) or _ENDING.search(words)) and words.strip("_") != "tokens"


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()


def may_hold_a_secret(text: str) -> bool:
    """A quick look, which spares most text a closer one."""
    lowered = text.lower()
    return any(map(lowered.__contains__, _CLUES)) or bool(_KEY_IN_A_NAME.search(lowered))


def may_be_the_secret(name: str, value: str) -> bool:
    """A count is none, nor a word for a value that is not set. Under a doubtful name, it must look like a key."""
    if _NO_VALUE.fullmatch(value):
        return False
    return surely_names_a_secret(name) or looks_like_a_key(value)


def looks_like_a_key(text: str) -> bool:
    """As opposed to a few words, a sample's id or a file's name."""
    return bool(_LIKE_A_KEY.search(text)) and not _FILE_ENDING.search(text)


def assignments_in(text: str) -> Iterator[tuple[str, int, int]]:
    """The name, start and end of each value in a command or a log that is named like a secret."""
    if not may_hold_a_secret(text):
        return
    for password in _PASSWORD_IN_A_URL.finditer(text):
        yield "password", *password.span(1)
    for before in _BEFORE_A_VALUE.finditer(text):
        name = before["name"] or "authorization"
        is_a_header = "-" in name or "_" in name
        is_prose = (before["space"] and not name.startswith("--")) or (before["colon"] and not is_a_header)
        if is_prose or not names_a_secret(name) or _NOT_THE_VALUE.search(name):
            continue
        is_quoted = before["quote"] or before["opening"]
        value = (_QUOTED_VALUE if is_quoted else _BARE_VALUE).match(text, before.end())
        is_the_next_flag = before["space"] and text.startswith("-", before.end())
        if value and not is_the_next_flag and may_be_the_secret(name, value[0]):
            yield name, *value.span()


def without_assigned_secrets(text: str) -> str:
    """`text` less the value of anything that is named like a secret."""
    return hidden_at(text, [(start, end) for _, start, end in assignments_in(text)])


def hidden_at(text: str, spans: list[tuple[int, int]]) -> str:
    """Spans that overlap are hidden as one."""
    if not spans:
        return text
    parts = list[str]()
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += text[done:start], HIDDEN
        done = max(done, end)
    return "".join([*parts, text[done:]])
