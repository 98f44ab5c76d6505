"""Small and large damage to a text, chosen by seeded dice."""

import json
import re

_WORD = re.compile(rb"\w+|[^\w\s]")
_NUMBERS = [b"0", b"-1", b"2147483648", b"9" * 25, b"9" * 5000, b"1e999", b"0.0", b"1.2.3", b"nan", "\u00b2".encode()]
_PIECES = [
    *(bytes([each]) for each in b"\0\r\n\t \"'\\{}[]()<>,:;=#$~%*?&|!-./\xff"),
    *(b"\xef\xbb\xbf", b"\r\n", b"~{", b"${", b"<<<", b">>>", b"null", b"None", b"true", b"\\u", b"\\ud800", b"\\x"),
    *("\u201c".encode(), "\u00e9".encode(), "\u2028".encode(), "\u0663".encode()),
]
_VALUES = [
    None,
    True,
    0,
    -1,
    2**70,
    1.5,
    1e300,
    "",
    "x",
    "/",
    "\0",
    "2026-13-45T00:00:00Z",
    [],
    [None],
    [[]],
    {},
    {"": {}},
]


def mutated(text, dice):
    for _ in range(dice.choice((1, 1, 1, 2, 3, 6))):
        text = _once(text, dice)[: 2**20]
    return text


def mutated_json(text, dice):
    """Still JSON, or JSON lines, but with one value of another kind, or without it."""
    lines = [text] if text.startswith(b"{\n") else text.splitlines()
    chosen = dice.randrange(len(lines))
    root = [json.loads(lines[chosen])]
    holder, key = dice.choice(list(_places(root)))
    if holder is not root and dice.random() < 0.2:
        del holder[key]
    else:
        holder[key] = dice.choice(_VALUES)
    lines[chosen] = json.dumps(root[0]).encode()
    return b"\n".join(lines) + b"\n"


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def _once(text, dice):
    words = [each.span() for each in _WORD.finditer(text[:100_000])] or [(0, 0)]
    start, end = dice.choice(words)
    other = text[slice(*dice.choice(words))]
    lines = text.splitlines(keepends=True) or [b""]
    match dice.randrange(10):
        case 0:
            return text[:start] + text[end:]
        case 1 | 2:
            return text[:start] + other + text[end:]
        case 3:
            return text[:start] + dice.choice(_PIECES) + text[dice.choice((start, end)) :]
        case 4:
            at = dice.randint(0, len(text))
            return text[:at] + dice.choice(_PIECES) + text[at:]
        case 5:
            start, end = dice.choice([each.span() for each in re.finditer(rb"\d+", text)] or words)
            return text[:start] + dice.choice(_NUMBERS) + text[end:]
        case 6:
            return text[:start] + text[start : end + dice.randrange(4)] * dice.choice((2, 40, 3000)) + text[end:]
        case 7:
            return text[: dice.randint(0, len(text))]
        case 8:
            del lines[dice.randrange(len(lines))]
        case _:
            lines.insert(dice.randrange(len(lines)), dice.choice(lines))
    return b"".join(lines)
