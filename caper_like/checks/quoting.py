"""How bash would take each character of a script: as code, as quoted text, or as neither."""

import re

CODE, SUBSTITUTED, TEST, QUOTED, LITERAL = "cstql"
"""Substituted code is in `$( )`, `<( )` or backquotes. A test is `[[ ]]`, arithmetic or a pattern. Variables are
expanded in quoted text, but not in literal text, which includes comments."""

# These are compiled only for a command that needs them.
_IN_CODE = r"""(?xs)
    (?P<literal>\\.|\$'(?:[^'\\]|\\.)*+'?|'[^']*+'?|(?<![^\s;&|(])\#[^\n]*+)
    |<<<|<<-?[ \t]*(?P<here>(?:[^\s;&|()<>'"]|'[^'\n]*'|"[^"\n]*")++)
    |\$?\(\(|[$<>@?*+!]?\(|\[\[(?=\s)|(?<=\s)\]\]|[)"`\n]"""
_IN_QUOTES = r"""(?s)(?P<literal>\\.)|\$\(\(?|["`]"""


def quoting_of(script: str) -> str:
    """One of the letters above for each character. It takes any text, and is as near as it can be for wrong bash."""
    return _Scanner(script).scan()


class _Scanner:
    def __init__(self, script: str) -> None:
        self._script = script
        self._at = 0
        self._marks: list[str] = []
        self._open = [("", CODE)]
        """What ends each construct that has begun, and what is inside it."""
        self._here_words: list[str] = []

    def scan(self) -> str:
        in_code = re.compile(_IN_CODE)
        in_quotes = re.compile(_IN_QUOTES)
        while token := (in_quotes if self._kind == QUOTED else in_code).search(self._script, self._at):
            self._mark(token.start(), self._kind)
            self._take(token)
        self._mark(len(self._script), self._kind)
        return "".join(self._marks)

    @property
    def _kind(self) -> str:
        return self._open[-1][1]

    def _mark(self, end: int, kind: str) -> None:
        self._marks.append(kind * (end - self._at))
        self._at = end

    def _take(self, token: re.Match[str]) -> None:
        word = token[0]
        if token.lastgroup == "literal":
            self._mark(token.end(), LITERAL)
        elif token.lastgroup == "here":
            if self._kind != TEST:
                self._here_words.append(token["here"])
            self._mark(token.end(), self._kind)
        elif word == self._open[-1][0]:
            self._mark(token.end(), self._kind)
            self._open.pop()
        else:
            self._open += self._opened_by(word)
            self._mark(token.end(), self._kind)
        while word == "\n" and self._here_words:
            self._here_document(self._here_words.pop(0))

    def _opened_by(self, word: str) -> list[tuple[str, str]]:
        match word:
            case '"':
                return [(word, QUOTED)]
            case "`":
                return [(word, SUBSTITUTED)]
            case "[[":
                return [("]]", TEST)]
            case "((" | "$((":
                return [(")", TEST), (")", TEST)]
            case "$(" | "<(" | ">(":
                return [(")", SUBSTITUTED)]
            case "(":
                return [(")", self._kind)]
        return [(")", TEST)] if word.endswith("(") else []

    def _here_document(self, word: str) -> None:
        last_line = re.sub(r"""['"\\]""", "", word)
        ending = rf"(?m)^[ \t]*{re.escape(last_line)}(?:[ \t]*$|(?=\)))|\Z"  # a substitution may end on that line
        end = re.compile(ending).search(self._script, self._at)
        assert end
        if last_line != word:  # with quotes in its word, nothing in it is expanded
            self._mark(end.end(), LITERAL)
            return
        for escape in re.compile(r"\\.").finditer(self._script, self._at, end.start()):
            self._mark(escape.start(), QUOTED)
            self._mark(escape.end(), LITERAL)
        self._mark(end.end(), QUOTED)
