"""Cells as dates. pandas guesses their format and parses them."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from lmv.arrays import Array, Mask
from lmv.errors import InputError
from lmv.pipeline.tables.cells import Column, fits

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_ISO = r"\d{4}-\d\d(?:-\d\d(?:[T ].*)?)?"
DATE_LIKE = (
    rf"{_ISO}|(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|(?:[a-z]+,? )?(?:\d\d?\.?[- /]?{_MONTH}|{_MONTH}(?: \d\d?)?),?[- /]?\d\d(?:\d\d)?)"
    r"(?:[T ,]+\d.*)?"
)
_ORDER = 'Set data.date_format, for example to "%d/%m/%Y" or "%m/%d/%Y".'


def to_days(cells: Column) -> Array:
    """Days since 1970-01-01. ISO dates, as which a file's own dates arrive, always pass."""
    text, given = cells.text, cells.form.date_format
    days = np.full(len(text), np.nan)
    if given:
        days = parse_days(text, given)
    iso = np.isnan(days) & fits(text, _ISO)
    days[iso] = parse_days(text.filter(iso), "ISO8601")
    rest = np.isnan(days) & ~iso & fits(text, DATE_LIKE)
    if rest.any() and not given:
        if iso.any():  # A spreadsheet converts the cells that fit its own order, and swaps them.
            cells.refuse(rest, "is not written like the column's ISO or spreadsheet dates", _ORDER)
        days[rest] = _guess(cells, rest)
    cells.refuse(
        cells.filled & np.isnan(days),
        f"is not a date in {f'the format {given!r}' if given else 'a known format'}",
        'Correct the cell, give data.date_format (as "%d/%m/%y"), or list the cell\'s text in '
        "data.missing. If the column holds categories, list it in data.categories.",
    )
    return days


def parse_days(text: pa.Array, date_format: str) -> Array:
    """NaN where a cell does not fit. A time with an offset counts in UTC."""
    try:
        times = pd.to_datetime(text.to_pandas(), format=date_format, errors="coerce", utc=True)
    except Exception as error:  # A repeated directive raises re.error, an unknown one ValueError.
        raise InputError(f"data.date_format: {error}. Give a format such as %d/%m/%Y.") from None
    stamps = times.dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.array((stamps - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def _guess(cells: Column, chosen: Mask) -> Array:
    first, second = _readings(cells.text.filter(chosen))
    if np.isnan(first).sum() == np.isnan(second).sum():
        unsure = np.zeros_like(chosen)
        unsure[chosen] = np.abs(first - second) > 0
        cells.refuse(unsure, "may have the day or the month first", _ORDER)
    return first


def _readings(text: pa.Array) -> list[Array]:
    """The cells under the two likeliest formats, the one that fits more of them first."""
    distinct = text.unique().to_pylist()
    with warnings.catch_warnings(action="ignore"):
        formats = {
            guess_datetime_format(cell, dayfirst=dayfirst and not cell[:4].isdigit())
            for cell in distinct[:: len(distinct) // 20 + 1]
            for dayfirst in (False, True)
        }
    readings = [parse_days(text, found) for found in sorted(filter(None, formats))]
    readings += [np.full(len(text), np.nan)] * 2
    return sorted(readings, key=lambda days: int(np.isnan(days).sum()))[:2]
