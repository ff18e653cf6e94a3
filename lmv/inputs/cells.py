"""A column's cells as numbers, dates or categories. Arrow and pandas parse what reads one way."""

import re
import reprlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import filterfalse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmv.arrays import Array, Indices, Mask, Texts
from lmv.errors import InputError
from lmv.inputs import spelling as spelt
from lmv.inputs.notation import Notation
from lmv.inputs.times import CLOCK_FORMATS, days_since_1970, duration_days, likely_formats
from lmv.linalg.memory import require_memory
from lmv.linalg.pairs import narrowed

_SAMPLE = 1000  # This many cells settle the kind of most columns.
_OTHER_MARK = {".": ",", ",": "."}
_AS_PYTHON = str.maketrans("i,−", "j.-", f"*m{spelt.SPACES}")
_ORDER_ADVICE = 'Set data.date_format, for example to "%d/%m/%Y" or "%m/%d/%Y".'
_MARK_ADVICE = 'Use one decimal mark throughout, and set data.decimal to it: "." or ",".'
_CELL_ADVICE = "Correct it, list it in data.missing, or its column in data.categories or data.id."
_CLOCK_ADVICE = 'Set data.date_format to "%H:%M" or "%M:%S", or list the column in data.categories.'
_ERROR = spelt.number(".,", ".,")
_WITH_ERROR = rf"^\(?([^(]*?\d\.?(?:\pZ*%)?){spelt.PLUS_MINUS}({_ERROR})\)?(\pZ*%)?$"
_LIMIT = rf"^(?:{spelt.AT_MOST}|{spelt.AT_LEAST})([-+−]?[.,]?\d)"
_LIMIT_ADVICE = "Write the limit that it stands for, as <0.8. Left out, such cells bias a fit."


class CaseError(InputError):
    """Two categories differ only in case, and nothing says whether they are one."""


def fits(text: pa.Array, pattern: str) -> Mask:
    """Which cells are, as a whole, a match of this regular expression, whatever their case."""
    return np.asarray(pc.match_substring_regex(text, f"(?i)^(?:{pattern})$"))


def among(text: pa.Array, spellings: Iterable[str]) -> Mask:
    known = pa.array([spelling.strip().lower() for spelling in spellings], text.type)
    return np.asarray(pc.is_in(pc.utf8_lower(text), known))


def likelier_mark(text: pa.Array, otherwise: str = ".") -> str:
    """The decimal mark under which more of these cells are numbers."""
    text = pc.replace_substring_regex(text, f"^.*[{spelt.SPACES}]", "0")  # these group already
    point, comma = (fits(text, spelt.number(*marks)).sum() for marks in _OTHER_MARK.items())
    return otherwise if point == comma else "." if point > comma else ","


@dataclass(frozen=True)
class Column:
    """One column of a table, which can be read as numbers, dates or categories."""

    values: pa.Array  # text, or of a type that the file declares
    file: str
    name: str
    rows: Indices
    form: Notation
    usual_mark: str
    """The decimal mark of the rest of the file."""
    categorical: bool
    """Whether it is declared as categories, whatever its cells look like."""
    advice: str = ""
    """Text that ends each message about a cell."""

    @property
    def typed(self) -> bool:
        """Whether the file declares a numeric type for it."""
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

    @property
    def keeps_case(self) -> bool:
        return self.form.keeps_case(self.name)

    @property
    def _date_format(self) -> str | None:
        return None if self.form.date_format in CLOCK_FORMATS else self.form.date_format

    @cached_property
    def _is_clean(self) -> bool:
        """Whether Arrow takes every cell for a number. A wide table has no time for patterns."""
        with suppress(pa.ArrowInvalid):
            return self.typed or bool(self.text.filter(self.filled).cast("f8").type)
        return False

    @cached_property
    def _bare(self) -> pa.Array:
        """The text with 142.3 in place of 142.3 ± 1.5 or <142.3."""
        text = pc.replace_substring_regex(self.text, _WITH_ERROR, r"\1\3")
        return pc.replace_substring_regex(text, _LIMIT, r"\1")

    @cached_property
    def sides(self) -> Array:
        """−1 for a cell such as <0.8, 1 for one such as ≥90, and 0 for any other."""
        if self._is_clean:
            return np.zeros(len(self.rows))
        is_limit = fits(self.text, f"{_LIMIT}.*")
        return np.where(is_limit, 1.0 - 2 * fits(self.text, f"{spelt.AT_MOST}.*"), 0.0)

    @cached_property
    def _has_error(self) -> Mask:
        return np.zeros(len(self.rows), bool) if self._is_clean else fits(self.text, _WITH_ERROR)

    def errors(self) -> Array:
        """What follows the ± in each cell, or NaN."""
        if not self._has_error.any():
            return np.full(len(self.rows), np.nan)
        text = pc.replace_substring_regex(self.text, _WITH_ERROR, r"\2")
        mark = self.form.decimal or likelier_mark(self._bare, self.usual_mark)
        alone = replace(self, values=pc.if_else(self._has_error, text, ""))
        errors = alone._decimals(alone.text, mark)
        self.refuse(errors < 0, "has a negative error", "Give one of at least 0.")
        remedy = "Write the error in the value's unit, as in 500 ± 50, or 47% ± 2% for percentages."
        self.refuse(
            self._has_error & fits(self.text, "[^%(]*%"), "may have a relative error", remedy
        )
        return errors

    @property
    def percent(self) -> Mask:
        """The cells with a percent sign."""
        if self._is_clean:
            return np.zeros(len(self.rows), bool)
        return np.asarray(pc.ends_with(self._bare, "%"))

    def require_same_unit(
        self, values: Array, had_percent: bool, training_values: Array | None = None
    ) -> None:
        """Refuse new rows that may mix percentages with fractions, as spreadsheets save either."""
        if had_percent and not (self.percent.any() or (np.abs(values) > 1).any()):
            problem = "may be a fraction, and the training values are percentages"
            self.refuse(np.abs(values) > 0, problem, "Write it with a % too.")
        elif not had_percent and (training_values is None or not (abs(training_values) > 1).any()):
            problem = "has a percent sign, and the training values had none"
            remedy = "Write it as a plain number in their unit, since 47% may be 47 or 0.47."
            self.refuse(self.percent, problem, remedy)

    def notes(self, kind: str, is_target: bool = False) -> Iterator[str]:
        """What reading the column as this kind leaves out or merges."""
        if kind == "number" and not is_target and self._has_error.any():
            yield f"Of each cell of {self.name} with a ±, only the number in front is used."
        if kind == "number" and not is_target and (limits := np.count_nonzero(self.sides)):
            yield f"Cells of {self.name} with a < or >, which count as their limit: {limits:,}."
        if kind == "number" and not self._is_clean and fits(self.text, spelt.CLOCK).any():
            yield f"{self.name} is taken for durations, in days. Otherwise list it as categories."
        twins = self._case_twins() if kind == "text" else []
        if twins:
            spellings = " and ".join(map(reprlib.repr, twins[0][:3]))
            more = f", and likewise {len(twins) - 1:,} more" * (len(twins) > 1)
            yield f"In {self.name}, {spellings} are one category{more}; see data.case_sensitive."

    def refuse(
        self, bad: Mask, problem: str, remedy: str, kind: type[InputError] = InputError
    ) -> None:
        """Report the first bad cell, if there is one, and count the others."""
        indices = np.flatnonzero(bad)
        if len(indices):
            rows = ", ".join(map(str, self.rows[indices[1:6]])) + ", …" * (len(indices) > 6)
            others = rows and f" (likewise {len(indices) - 1:,} more: row {rows})"
            place = f"{self.file}, row {self.rows[indices[0]]}, column {self.name!r}"
            cell = reprlib.repr(self.text[indices[0]].as_py())
            raise kind(f"{place}: {cell} {problem}{others}. {remedy}{self.advice}")

    def kind(self) -> str:
        """A column is text only if none of its cells looks like a number or a date."""
        if self.categorical or self.typed or not self.filled.any():
            return "text" if self.categorical else "number"
        text = self.text.filter(self.filled)
        given = self._date_format
        if given and np.isfinite(days_since_1970(text[:_SAMPLE], given)).mean() > 0.5:
            return "date"
        with suppress(pa.ArrowInvalid):  # a wide table has no time for patterns in clean columns
            if np.isfinite(np.asarray(text.cast("f8"))).all():
                return "number"
        if self.sides[self.filled].all() and np.ptp(self.sides[self.filled]):  # as <50 and ≥50
            return "text"
        for part in (text[:_SAMPLE], text):
            dates = fits(part, spelt.DATE_LIKE)
            numbers = fits(part, spelt.NUMBER_LIKE) & ~dates
            if numbers.any() or dates.any():
                return "date" if dates.sum() > numbers.sum() else "number"
        return "text"

    def read(self, kind: str) -> Array | Texts:
        if kind == "text":
            return self.categories()
        return self.dates() if kind == "date" else self.numbers()

    def numbers(self) -> Array:
        """Finite floats, with NaN for a missing cell. They are complex if a cell is, as 1+2i."""
        castable = self.typed or pa.types.is_boolean(self.values.type)
        values = np.array(self.values.cast("f8", safe=False)) if castable else self._parsed()
        if self.form.missing:  # a code such as -999 is missing however it is spelled
            values[~self.filled | self.holds(self.form.missing, values)] = np.nan
        self.refuse(np.isinf(values), "is infinite", "Give a finite number, or empty the cell.")
        return values

    def holds(self, spellings: Collection[str], values: Array | Texts) -> Mask:
        """Which cells have one of these spellings, or the number that it stands for."""
        codes = pa.array([s for s in spellings if re.fullmatch(spelt.number("."), s)], "string")
        return among(self.text, spellings) | np.isin(values, _floats(codes, "."))

    def _parsed(self) -> Array:
        text = self.text
        given = self.form.decimal
        with suppress(pa.ArrowInvalid):  # a clean column needs none of the patterns below
            if (given or self.usual_mark) == ".":
                return np.array(pc.if_else(self.filled, text, None).cast("f8"))
        self.refuse(fits(text, spelt.UNSTATED_LIMIT), "is a limit with no number", _LIMIT_ADVICE)
        imaginary = fits(text, spelt.IMAGINARY)
        if imaginary.any():
            odd = self.filled & ~imaginary & ~fits(text, spelt.number(".,"))
            self.refuse(odd, "is not a number", _CELL_ADVICE)
            cells = pc.if_else(self.filled, pc.utf8_lower(text), "nan").to_pylist()
            return narrowed(np.array([complex(cell.translate(_AS_PYTHON)) for cell in cells]))
        clocks = fits(text, spelt.CLOCK)
        if clocks.any():
            return self._durations(clocks)
        text = pc.replace_substring_regex(self._bare, r"([\d.,])\pZ*%(?:\pZ*%)?$", r"\1")
        values = self._decimals(text, given)
        if self.percent.any():  # a spreadsheet holds 47% as 0.47
            fractions = ~self.percent & (abs(values) > 0) & (abs(values) <= 1)
            self.refuse(fractions, "may be a fraction or a percentage", "Write it with a % too.")
        return values

    def _durations(self, clocks: Mask) -> Array:
        others = self.filled & ~clocks & ~fits(self.text, "0")
        self.refuse(others, "is no duration such as 1:02:30, as other cells are", _CELL_ADVICE)
        given = CLOCK_FORMATS.get(self.form.date_format or "")
        # Only seconds have decimals, so such a cell shows that the parts are minutes and seconds.
        if not given and not fits(self.text, r"-?\d+:\d\d[.,]\d+").any():
            two_parts = fits(self.text, r"-?\d+:\d\d")
            self.refuse(
                two_parts, "may be hours and minutes, or minutes and seconds", _CLOCK_ADVICE
            )
        days = np.where(self.filled, 0.0, np.nan)
        days[clocks] = duration_days(self.text.filter(clocks), given or 1)
        return days

    def _decimals(self, text: pa.Array, given: str | None) -> Array:
        mark = given or likelier_mark(text, self.usual_mark)
        odd = self.filled & ~fits(text, f"{spelt.number(mark)}|[-+]?inf(inity)?")
        if odd.any():
            # Either mark may be the decimal one, with the other between the thousands.
            with_mark = fits(text, spelt.number(mark, _OTHER_MARK[mark]))
            with_other = fits(text, spelt.number(_OTHER_MARK[mark], mark))
            self.refuse(odd & ~with_mark & ~with_other, "is not a number", _CELL_ADVICE)
            self.refuse(odd & ~with_mark, f"does not have the decimal mark {mark!r}", _MARK_ADVICE)
            # A bare 1,234 is unambiguous only beside 1,234,567. Among fractions it may be a typo.
            if not given and (with_other[odd].all() or fits(text, f".*[{mark}].*").any()):
                self.refuse(
                    odd & with_other,
                    "may have a decimal mark or a thousands separator",
                    _MARK_ADVICE,
                )
        return np.array(_floats(pc.if_else(self.filled, text, None), mark))

    def dates(self) -> Array:
        """Days since 1970-01-01. ISO dates always pass, since typed dates arrive in that form."""
        text = self.text
        given = self._date_format
        days = days_since_1970(text, given) if given else np.full(len(text), np.nan)
        iso = np.isnan(days) & fits(text, spelt.ISO_DATE)
        days[iso] = days_since_1970(text.filter(iso), "ISO8601")
        rest = np.zeros(len(text), bool) if given else ~iso & fits(text, spelt.DATE_LIKE)
        if rest.any():
            # A spreadsheet converts the cells that fit its own order, and may swap day and month.
            self.refuse(rest & iso.any(), "is not like the ISO or spreadsheet dates", _ORDER_ADVICE)
            formats = likely_formats(text.filter(rest))
            readings = [days_since_1970(text, tried) for tried in formats] + [days] * 2
            days, other, *_ = sorted(readings, key=lambda reading: int(np.isnan(reading).sum()))
            tied = np.isnan(days).sum() == np.isnan(other).sum()
            self.refuse(
                tied & (abs(days - other) > 0), "may have the day or month first", _ORDER_ADVICE
            )
        fault = f"is not a date in {f'the format {given!r}' if given else 'a known format'}"
        self.refuse(self.filled & np.isnan(days), fault, f"{_CELL_ADVICE} Or set data.date_format.")
        return days

    def categories(self, exact: bool = False) -> Texts:
        """Each cell in its category's commonest spelling, unless `exact`, and "" if missing."""
        encoded = self.text.dictionary_encode()
        missing = self.form.missing
        codes = np.asarray(encoded.indices)
        cells = encoded.dictionary.to_pylist()
        what = f"{self.file}: column {self.name!r}"
        require_memory(max(map(len, cells)) * len(codes) / 2, what, "Shorten its longest cell.")
        if exact:
            return np.take(np.array(cells, dtype=np.str_), codes)
        if self.typed:
            self.numbers()  # refuses infinities
        if self.form.case_sensitive is None:
            self._refuse_case_twins()
        key = partial(spelt.fold_category, keep_case=self.keeps_case)
        values = [spelt.canonical(cell, "." if self.typed else self.form.decimal) for cell in cells]
        usual = {key(spelt.canonical(gap, ".")): "" for gap in missing or ()}
        # Ties go by the alphabet, so that the order of the rows does not matter.
        for _, value in sorted(zip(-np.bincount(codes), values, strict=True)):
            usual.setdefault(key(value), value)
        text = np.array([usual[key(value)] for value in values], dtype=np.str_)[codes]
        # NA is missing among numbers. Among words it may be a name, so the study has to say.
        others = self.text.filter(self.filled).unique()
        if fits(others, spelt.number(".,")).all() and (len(others) or missing is None):
            return np.where(self.filled, text, "")
        unsure = np.isin(cells, spelt.GAPS_OR_NAMES)[codes] & (missing is None)
        remedy = "List it in data.missing if it means no value, or set that to [] to keep it."
        self.refuse(unsure, "may be a category or a missing value", remedy)
        return np.where(np.isin(cells, spelt.GAPS_AMONG_WORDS)[codes], "", text)

    def _case_twins(self) -> list[list[str]]:
        """Each set of spellings that are one category only because case is ignored."""
        if self.keeps_case or self.typed:
            return []
        spellings = defaultdict[str, dict[str, str]](dict)
        for cell in self.text.filter(self.filled).unique().to_pylist():
            spellings[spelt.fold_category(cell)][spelt.fold_category(cell, keep_case=True)] = cell
        return [list(cases.values()) for cases in spellings.values() if len(cases) > 1]

    def _refuse_case_twins(self) -> None:
        twins = self._case_twins()
        ambiguous = list(filterfalse(spelt.case_is_incidental, twins))
        # Where most are plainly words, the column was typed with no care for case.
        if ambiguous and 2 * len(ambiguous) >= len(twins):
            first, second, *_ = ambiguous[0]
            self.refuse(
                np.asarray(pc.equal(self.text, second)),
                f"differs from {reprlib.repr(first)} only in case, and would be merged with it",
                "To keep them apart, list the column in data.case_sensitive. To merge them, set "
                "that to [].",
                CaseError,
            )


def _floats(text: pa.Array, mark: str) -> pa.Array:
    text = pc.replace_substring_regex(text, f"[{spelt.SPACES}{_OTHER_MARK[mark]}]", "")
    return pc.replace_substring(pc.replace_substring(text, mark, "."), "−", "-").cast("f8")
