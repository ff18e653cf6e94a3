"""Dates and durations in text, as days."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from lmv.arrays import Array
from lmv.errors import InputError

CLOCK_FORMATS = {"%H:%M": 60, "%M:%S": 1}
"""The `date_format`s for a duration of two parts, each with its last part's unit in seconds."""

_SECONDS_A_DAY = 86_400


def days_since_1970(text: pa.Array, date_format: str) -> Array:
    """Parse dates, with NaN where a cell does not fit. A time with an offset counts in UTC."""
    encoded = text.dictionary_encode()  # dates recur, and each is parsed once
    cells = encoded.dictionary.to_pandas()
    try:
        times = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    except Exception as error:  # a repeated directive raises re.error, an unknown one ValueError
        raise InputError(f"data.date_format: {error}. Give a format such as %d/%m/%Y.") from None
    stamps = times.dt.tz_localize(None).to_numpy("datetime64[us]")[np.asarray(encoded.indices)]
    return np.array((stamps - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def likely_formats(dates: pa.Array) -> list[str]:
    """The formats that pandas guesses for a few of the cells, with day or month first."""
    distinct = dates.unique().to_pylist()
    formats = set()
    with warnings.catch_warnings(action="ignore"):
        for cell in distinct[:: len(distinct) // 20 + 1]:
            formats.add(guess_datetime_format(cell, dayfirst=False))
            formats.add(guess_datetime_format(cell, dayfirst=not cell[:4].isdigit()))
    return sorted(filter(None, formats))


def duration_days(text: pa.Array, last_of_two: int) -> Array:
    """Parse cells such as 1:02:30.5. In 2:30, the last part counts `last_of_two` seconds each."""
    parts = pc.extract_regex(
        pc.replace_substring(text, ",", "."), r"(?:(?P<first>\d+):)?(?P<mid>\d+):(?P<last>[\d.]+)$"
    )
    first, middle, last = parts.flatten()
    has_two = np.asarray(pc.equal(first, ""))
    hours = np.asarray(pc.if_else(has_two, "0", first).cast("f8"))
    seconds = 3600 * hours + 60 * np.asarray(middle.cast("f8")) + np.asarray(last.cast("f8"))
    signs = np.where(pc.starts_with(text, "-"), -1, 1)
    return np.asarray(signs * seconds * np.where(has_two, last_of_two, 1) / _SECONDS_A_DAY)
