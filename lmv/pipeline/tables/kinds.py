"""Whether a column holds numbers, dates or text."""

from typing import Literal

import numpy as np

from lmv.pipeline.tables.cells import Column, fits
from lmv.pipeline.tables.dates import DATE_LIKE, parse_days
from lmv.pipeline.tables.numbers import number

Kind = Literal["number", "date", "text"]

# Besides numbers: <0.5, $3, (2), 5%, 12 kg, 1.5mm and 12:30. A column of these is meant as numbers,
# and has to be reported rather than taken for categories.
_NUMBER_LIKE = (
    rf"[<>=≤≥~≈$€£( ]*{number('.,', '.,')}(?:\pZ+\S+|[-%‰€)]|°\S?)?"
    r"|[-+−]?\d+[.,]\d+[\pL/]+|\d+:\d\d[\d:.]*|[-+]?inf"
)
_SAMPLE = 1000


def kind_of(cells: Column) -> Kind:
    """A column is text only if none of its cells looks like a number or a date."""
    if cells.typed or not cells.filled.any():
        return "number"
    text = cells.text.filter(cells.filled)
    given = cells.form.date_format
    if given and np.isfinite(parse_days(text[:_SAMPLE], given)).mean() > 0.5:
        return "date"
    for part in (text[:_SAMPLE], text):  # Most columns are settled by their first cells.
        dates = fits(part, DATE_LIKE)
        numbers = fits(part, _NUMBER_LIKE) & ~dates
        if dates.any() or numbers.any():
            return "date" if dates.sum() > numbers.sum() else "number"
    return "text"
