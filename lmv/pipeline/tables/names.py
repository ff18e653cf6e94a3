"""When two names, or two categories, are the same."""

import unicodedata
from fnmatch import fnmatchcase

_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u2060\ufeff"))


def tidy(name: str) -> str:
    """The text with single spaces, composed accents and no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def fold(name: str) -> str:
    """The key under which names and categories are compared: tidy, and without case."""
    return tidy(name).casefold()


def matches(pattern: str, name: str) -> bool:
    """Whether a folded name is this folded name or shell pattern."""
    return name == pattern or (
        any(sign in pattern for sign in "*?[") and fnmatchcase(name, pattern)
    )
