"""When two names, or two categories, are the same."""

import re
import unicodedata
from fnmatch import fnmatchcase

_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u2060\ufeff"))
# Only the full-width forms of ASCII: NFKC would also take m² for m2.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_FULL_STOP = re.compile(r"(?<=[^\W\d_])\.$")


def tidy(name: str) -> str:
    """The text with single spaces, composed accents and no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def fold(name: str) -> str:
    """The key under which names are compared: tidy, and without case or width."""
    return tidy(name).translate(_NARROW).casefold()


def fold_category(value: str) -> str:
    """The key under which categories are compared: folded, with no full stop after a last word."""
    return _FULL_STOP.sub("", fold(value))


def matches(pattern: str, name: str) -> bool:
    """Whether a folded name is this folded name or shell pattern."""
    return name == pattern or (
        any(sign in pattern for sign in "*?[") and fnmatchcase(name, pattern)
    )
