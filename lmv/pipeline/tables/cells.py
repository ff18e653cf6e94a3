"""A column's cells as numbers, dates or categories. Arrow and pandas parse what reads one way."""

import re
import reprlib
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from lmv.arrays import Array, Indices, Mask, Texts
from lmv.errors import InputError
from lmv.linalg.pairs import narrowed
from lmv.pipeline.tables import spelling as spelt
from lmv.pipeline.tables.form import Format, require_size

_SAMPLE = 1000  # cells, by which most columns are settled
_OTHER = {".": ",", ",": "."}
_AS_PYTHON = str.maketrans("i,−", "j.-", f"*m{spelt.SPACES}")
_ORDER = 'Set data.date_format, for example to "%d/%m/%Y" or "%m/%d/%Y".'
_MARK = 'Use one decimal mark throughout, and set data.decimal to it: "." or ",".'
_MEND = "Correct it, list it in data.missing, or its column in data.categories or data.id."


def fits(text: pa.Array, pattern: str) -> Mask:
    """Which cells are, as a whole, a match of this regular expression, whatever their case."""
    return np.asarray(pc.match_substring_regex(text, f"(?i)^(?:{pattern})$"))


def among(text: pa.Array, spellings: Iterable[str]) -> Mask:
    known = pa.array([spelling.strip().lower() for spelling in spellings], text.type)
    return np.asarray(pc.is_in(pc.utf8_lower(text), known))


def likelier_mark(text: pa.Array, otherwise: str = ".") -> str:
    """The decimal mark under which more of these cells are numbers."""
    text = pc.replace_substring_regex(text, f"^.*[{spelt.SPACES}]", "0")  # these group already
    point, comma = (fits(text, spelt.number(*marks)).sum() for marks in _OTHER.items())
    return otherwise if point == comma else "." if point > comma else ","


@dataclass(frozen=True)
class Column:
    values: pa.Array  # text, or of a type that the file declares
    file: str
    name: str
    rows: Indices
    form: Format
    usual_mark: str  # the decimal mark of the rest of the file
    categorical: bool  # whatever the cells look like

    @property
    def typed(self) -> bool:
        return bool(pa.types.is_integer(self.values.type) or pa.types.is_floating(self.values.type))

    @cached_property
    def text(self) -> pa.Array:
        """Each cell as trimmed text, which is empty where the file or `data.missing` says so."""
        try:
            text = pc.utf8_trim_whitespace(self.values.cast(pa.large_string()).fill_null(""))
        except pa.ArrowException:
            cause = f"{self.file}: column {self.name!r} holds {self.values.type}"
            raise InputError(f"{cause}. Save it as numbers, dates or text.") from None
        return pc.if_else(among(text, self.form.missing), "", text) if self.form.missing else text

    @cached_property
    def filled(self) -> Mask:
        return ~among(self.text, spelt.GAPS)

    def refuse(self, bad: Mask, problem: str, remedy: str) -> None:
        """Report the first bad cell, if there is one, and count the others."""
        if len(found := np.flatnonzero(bad)):
            rows = ", ".join(map(str, self.rows[found[1:6]])) + ", …" * (len(found) > 6)
            others = rows and f" (likewise {len(found) - 1:,} more: row {rows})"
            place = f"{self.file}, row {self.rows[found[0]]}, column {self.name!r}"
            cell = reprlib.repr(self.text[found[0]].as_py())
            raise InputError(f"{place}: {cell} {problem}{others}. {remedy}")

    def kind(self) -> str:
        """A column is text only if none of its cells looks like a number or a date."""
        if self.categorical or self.typed or not self.filled.any():
            return "text" if self.categorical else "number"
        text, given = self.text.filter(self.filled), self.form.date_format
        if given and np.isfinite(_days(text[:_SAMPLE], given)).mean() > 0.5:
            return "date"
        with suppress(pa.ArrowInvalid):  # a wide table has no time for patterns in clean columns
            if np.isfinite(np.asarray(text.cast("f8"))).all():
                return "number"
        for part in (text[:_SAMPLE], text):
            dates = fits(part, spelt.DATE_LIKE)
            if (numbers := fits(part, spelt.NUMBER_LIKE) & ~dates).any() or dates.any():
                return "date" if dates.sum() > numbers.sum() else "number"
        return "text"

    def read(self, kind: str) -> Array | Texts:
        if kind == "text":
            return self.categories()
        return self.dates() if kind == "date" else self.numbers()

    def numbers(self) -> Array:
        """Finite floats, with NaN for a missing cell. They are complex if a cell is, as 1+2i."""
        values = np.array(self.values.cast("f8", safe=False)) if self.typed else self._parsed()
        if self.form.missing:  # a code such as -999 is missing however it is spelled
            values[~self.filled | self.holds(self.form.missing, values)] = np.nan
        self.refuse(np.isinf(values), "is infinite", "Give a finite number, or empty the cell.")
        return values

    def holds(self, spellings: Collection[str], values: Array | Texts) -> Mask:
        """Which cells have one of these spellings, or the number that it stands for."""
        codes = pa.array([s for s in spellings if re.fullmatch(spelt.number("."), s)], "string")
        return among(self.text, spellings) | np.isin(values, _floats(codes, "."))

    def _parsed(self) -> Array:
        text, given = self.text, self.form.decimal
        with suppress(pa.ArrowInvalid):  # a clean column needs none of the patterns below
            if (given or self.usual_mark) == ".":
                return np.array(pc.if_else(self.filled, text, None).cast("f8"))
        if (imaginary := fits(text, spelt.IMAGINARY)).any():
            odd = self.filled & ~imaginary & ~fits(text, spelt.number(".,"))
            self.refuse(odd, "is not a number", _MEND)
            cells = pc.if_else(self.filled, pc.utf8_lower(text), "nan").to_pylist()
            return narrowed(np.array([complex(cell.translate(_AS_PYTHON)) for cell in cells]))
        mark = given or likelier_mark(text, self.usual_mark)
        if (odd := self.filled & ~fits(text, f"{spelt.number(mark)}|[-+]?inf(inity)?")).any():
            own, other = (fits(text, spelt.number(m, _OTHER[m])) for m in (mark, _OTHER[mark]))
            self.refuse(odd & ~own & ~other, "is not a number", _MEND)
            self.refuse(odd & ~own, f"does not have the decimal mark {mark!r}", _MARK)
            # A bare 1,234 is sure only beside 1,234,567. Among fractions it may be a slip.
            if not given and (other[odd].all() or fits(text, f".*[{mark}].*").any()):
                self.refuse(odd & other, "may have a decimal mark or a thousands separator", _MARK)
        return np.array(_floats(pc.if_else(self.filled, text, None), mark))

    def dates(self) -> Array:
        """Days since 1970-01-01. ISO dates, as which a file's own dates arrive, always pass."""
        text, given = self.text, self.form.date_format
        days = _days(text, given) if given else np.full(len(text), np.nan)
        iso = np.isnan(days) & fits(text, spelt.ISO_DATE)
        days[iso] = _days(text.filter(iso), "ISO8601")
        if not given and (rest := ~iso & fits(text, spelt.DATE_LIKE)).any():
            # A spreadsheet converts the cells that fit its own order, and may swap day and month.
            self.refuse(rest & iso.any(), "is not like the ISO or spreadsheet dates", _ORDER)
            readings = [_days(text, own) for own in _formats(text.filter(rest))] + [days] * 2
            days, other, *_ = sorted(readings, key=lambda own: int(np.isnan(own).sum()))
            tied = np.isnan(days).sum() == np.isnan(other).sum()
            self.refuse(tied & (abs(days - other) > 0), "may have the day or month first", _ORDER)
        fault = f"is not a date in {f'the format {given!r}' if given else 'a known format'}"
        self.refuse(self.filled & np.isnan(days), fault, f"{_MEND} Or set data.date_format.")
        return days

    def categories(self, exact: bool = False) -> Texts:
        """Each in its commonest spelling, unless they are `exact`, with "" for a missing cell."""
        encoded, missing = self.text.dictionary_encode(), self.form.missing
        codes, cells = np.asarray(encoded.indices), encoded.dictionary.to_pylist()
        require_size(4 * max(map(len, cells)) * len(codes), f"{self.file}: column {self.name!r}")
        if exact:
            return np.take(np.array(cells, dtype=np.str_), codes)
        if self.typed:
            self.numbers()  # refuses infinities
        values = [spelt.canonical(own, "." if self.typed else self.form.decimal) for own in cells]
        usual = {spelt.fold_category(spelt.canonical(gap, ".")): "" for gap in missing or ()}
        # Ties go by the alphabet, so that the order of the rows does not matter.
        for _, value in sorted(zip(-np.bincount(codes), values, strict=True)):
            usual.setdefault(spelt.fold_category(value), value)
        text = np.array([usual[spelt.fold_category(own)] for own in values], dtype=np.str_)[codes]
        # NA is missing among numbers. Among words it may be a name, so the study has to say.
        others = self.text.filter(self.filled).unique()
        if fits(others, spelt.number(".,")).all() and (len(others) or missing is None):
            return np.where(self.filled, text, "")
        unsure = np.isin(cells, spelt.GAPS_OR_NAMES)[codes] & (missing is None)
        remedy = "List it in data.missing if it means no value, or set that to [] to keep it."
        self.refuse(unsure, "may be a category or a missing value", remedy)
        return np.where(np.isin(cells, spelt.GAPS_AMONG_WORDS)[codes], "", text)


def _floats(text: pa.Array, mark: str) -> pa.Array:
    text = pc.replace_substring_regex(text, f"[{spelt.SPACES}{_OTHER[mark]}]", "")
    return pc.replace_substring(pc.replace_substring(text, mark, "."), "−", "-").cast("f8")


def _days(text: pa.Array, date_format: str) -> Array:
    """NaN where a cell does not fit. A time with an offset counts in UTC."""
    cells = (encoded := text.dictionary_encode()).dictionary.to_pandas()  # dates recur
    try:
        times = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    except Exception as error:  # a repeated directive raises re.error, an unknown one ValueError
        raise InputError(f"data.date_format: {error}. Give a format such as %d/%m/%Y.") from None
    stamps = times.dt.tz_localize(None).to_numpy("datetime64[us]")[np.asarray(encoded.indices)]
    return np.array((stamps - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def _formats(dates: pa.Array) -> list[str]:
    some = (distinct := dates.unique().to_pylist())[:: len(distinct) // 20 + 1]
    with warnings.catch_warnings(action="ignore"):
        orders = [(cell, dayfirst) for cell in some for dayfirst in (False, not cell[:4].isdigit())]
        return sorted(filter(None, {guess_datetime_format(*own) for own in orders}))
