"""What a search box finds."""

import unicodedata

_SHORTEST_ID, _SHORTEST_NUMERIC_ID = 4, 8


def folded(text: str) -> str:
    """Without case or accents, however those were typed."""
    if text.isascii():
        return text.lower()
    return "".join(each for each in unicodedata.normalize("NFKD", text).casefold() if not unicodedata.combining(each))


def starts_an_id(word: str, *ids: str | None) -> bool:
    """A sample's number is in every few ids by chance, so a word must start one, and be long enough to mean it."""
    is_long = len(word) >= (_SHORTEST_NUMERIC_ID if word.isdecimal() else _SHORTEST_ID)
    return is_long and any(each.startswith(word) for each in ids if each)
