"""Positions along a curve, as a user gives them or as the names of its columns tell them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.linalg.matrices import as_numbers

_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")
_NUMBER = r"(?:(?<![^\s_=(])-)?\d+(?:[.,]\d+)?"  # a hyphen after a letter is no sign


def as_positions(key: str, given: Any) -> Array:
    """Positions as a flat array of numbers. Durations count in days, and dates since 1970."""
    values = np.atleast_1d(np.asarray(given))
    if values.ndim == 1 and len(values) and _DATE.fullmatch(str(values[0])):
        with suppress(ValueError):
            values = pd.to_datetime(values, utc=True, format="ISO8601").tz_localize(None).to_numpy()
    if values.dtype.kind in "Mm":
        since = values - np.datetime64(0, "D") if values.dtype.kind == "M" else values
        values = since / np.timedelta64(1, "D")
    positions = as_numbers(key, values)
    if positions.ndim != 1 or not len(positions):
        raise InputError(f"{key}: give the positions as one flat list of numbers or dates.")
    return positions


def positions_in(names: Sequence[Any]) -> Array | None:
    """The positions that columns such as day_1, day_2, day_5 are named after, if all are."""
    texts = list(map(str, names))
    if all(map(_DATE.fullmatch, texts)):
        return as_positions("The targets' names", texts)
    numbers = [re.findall(_NUMBER, text) for text in texts]
    for candidates in zip(*numbers, strict=False):  # no2_day1 has a number that is no position
        positions = [float(text.replace(",", ".")) for text in candidates]
        if len(set(positions)) == len(texts):
            return np.array(positions)
    return None
