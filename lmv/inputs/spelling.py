"""How names, categories, numbers, dates and gaps are spelt, and when two spellings are the same."""

import re
import unicodedata
from collections.abc import Collection
from fnmatch import fnmatchcase

GAPS = ("", "na", "n/a", "nan", "#n/a", "<na>", "null", "(nan+0j)", "(nan+nanj)", "nan+nani")
GAPS_AMONG_WORDS = ("#N/A", "<NA>", "NaN", "nan")
GAPS_OR_NAMES = ("NA", "N/A", "n/a", "NULL", "null")
NO_VALUE = ("?", "-", "--", ".", "missing", "n.a.")
"""These likely mean "missing" among numbers. n.d. may be a low value, so it is not listed."""
SPACES = " \u00a0\u2009\u202f'’"
_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u2060\ufeff"))
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # NFKC would also take m² for m2
_PLAIN_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)(?:[.,]\d*)?(?:[eE][-+]\d\d?)?", re.ASCII)
_WORD = re.compile(r"(?=.*[aeiouy])[^\W\d_]{3,}")
_PLAIN_LABEL = re.compile(r"[^\W\d_]|no|ok|[^\W\d_]+[-_ ]?\d+")


def number(mark: str, grouping: str = "") -> str:
    """The pattern of a number with this decimal mark. Spaces may always group its thousands."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{SPACES}{grouping}]\d{{3}})+)"
    return rf"[-+−]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?"


NUMBER = re.compile(number(".,"))
# Also <0.5, $3, (2), 5%, 12 kg, 1.5mm and 12:30, which must be reported and not become categories.
NUMBER_LIKE = rf"[<>=≤≥~≈$€£( ]*{number('.,', '.,')}(?:\pZ+\S+|[-%‰€)]|°\S?)?"
NUMBER_LIKE += r"|[-+−]?\d+[.,]\d+[\pL/]+|\d+:\d\d[\d:.]*|[-+]?inf"
_SIZE = r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+−]?\d+)?"
IMAGINARY = rf"\(?(?:[-+−]?{_SIZE} ?[-+−] ?|[-+−])?(?:{_SIZE})? ?\*?(?:[ij]|im)\)?"
NUMBER_LIKE += rf"|\(?[-+−]?{_SIZE} ?[-+−] ?{_SIZE} ?\*?(?:[ij]|im)\)?"
AT_MOST, AT_LEAST = r"(?:<=?|=<|[≤≦⩽＜])\pZ*", r"(?:>=?|=>|[≥≧⩾＞])\pZ*"
NUMBER_LIKE += rf"|(?:{AT_MOST}|{AT_LEAST}){number('.,', '.,')}\pZ*%?"
UNSTATED_LIMIT = rf"(?:{AT_MOST}|{AT_LEAST}|below )\pL.*|[<>]"
UNSTATED_LIMIT += r"|b\.?(?:d\.?l|l\.?[dq]|q\.?l)\.?|lo[dq]|not detected|n\.?[dn]\.?"
PLUS_MINUS = r"\pZ*(?:±|\+/?[-−])\pZ*"
NUMBER_LIKE += rf"|\(?{number('.,', '.,')}\pZ*%?{PLUS_MINUS}[\d.,].*"
CLOCK = r"-?\d+(?::[0-5]\d){1,2}(?:[.,]\d+)?"
NUMBER_LIKE += f"|{CLOCK}"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NAMED = rf"(?:[a-z]+,? )?(?:\d\d?\.?[- /]?{_MONTH}|{_MONTH}(?: \d\d?)?),?[- /]?\d\d(?:\d\d)?"
_DIGITS = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
ISO_DATE = r"\d{4}-\d\d(?:-\d\d(?:[T ].*)?)?"
DATE_LIKE = rf"{ISO_DATE}|(?:{_DIGITS}|{_NAMED})(?:[T ,]+\d.*)?"


def tidy(name: str) -> str:
    """The text with single spaces, composed accents and no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def fold(name: str) -> str:
    """The key under which names are compared: tidy, and without case or width."""
    return tidy(name).translate(_NARROW).casefold()


def fold_category(value: str, keep_case: bool = False) -> str:
    """The key under which categories are compared: folded, with no full stop after a last word."""
    key = tidy(value).translate(_NARROW) if keep_case else fold(value)
    return re.sub(r"(?<=[^\W\d_])\.$", "", key)


def case_is_incidental(spellings: Collection[str]) -> bool:
    """Whether spellings that differ only in case are surely one category.

    That holds for words and labels, as Oak and OAK or P7 and p7. In symbols and formulas case has a
    meaning: Co is not CO, nor is AaBb AABB.
    """
    first = fold_category(next(iter(spellings)))
    if _PLAIN_LABEL.fullmatch(first):
        return True
    if not any(map(_WORD.fullmatch, re.split(r"[-\s_/.,]", first))):
        return False
    # A word is written in capitals, in small letters, or with a capital in front.
    words = (word for spelling in spellings for word in re.findall(r"[^\W\d_]+", spelling))
    return all(word in (word.lower(), word.upper(), word.title()) for word in words)


def has_wildcard(pattern: str) -> bool:
    return not set("*?[").isdisjoint(pattern)


def matches(pattern: str, name: str) -> bool:
    """Whether a folded name is this folded name or shell pattern."""
    return name == pattern or (has_wildcard(pattern) and fnmatchcase(name, pattern))


def canonical(cell: str, mark: str | None) -> str:
    """3, 3.0 and 3,0 are all "3". Identifiers such as 007, 1E5 or a long one stay as they are."""
    cell = re.sub(r"(?<=^\d{4}-\d\d-\d\d) 00:00:00(\.0+)?$", "", tidy(cell))
    plain = cell.replace("−", "-")
    if not _PLAIN_NUMBER.fullmatch(plain):
        return cell
    if plain.lstrip("+-").isdigit():
        return "0" if plain == "-0" else plain.lstrip("+")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", plain) and (mark or ".") not in plain:
        return re.sub("[.,+]", "", plain) if mark else plain  # 1,234 reads two ways
    value = float(plain.replace(",", "."))
    return str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)
