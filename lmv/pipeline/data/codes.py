"""Sentinel values, such as −999, which read as numbers but likely stand for "missing"."""

import json
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Mask, Texts
from lmv.pipeline.tables import Column

# ±99, ±999.9, ±8888 and the like; the integer types' ends; −1, −9, −200; anything from 1e20.
_CODE = re.compile(
    r"-?(9+[789](\.9+)?|9+\.9+|[1-8]?9{3,}|7{3,}|8{3,}|3276[78]|6553[45]|214748364[78])"
    r"|-([19]|[1-9]00+)|-?[\d.]+e\+[2-9]\d+"
)
_CLASS_CODE = re.compile(r"\?+|-1|-9+|9{3,}")
_ENDS = 3  # This many distinct values at each end of a column may be codes.
_STEPS = 3  # A value that lies more typical steps than this from the rest is no end of a grid.
# From each of these magnitudes on, a code needs fewer other values to stand out from.
_LARGE = 97
_SURE = 997


def find_codes(values: NDArray[Any], usual: Array | None = None) -> Mask:
    """The cells that look like a code. None of the `usual` values is one."""
    if values.dtype.kind == "U":
        names = set(np.unique(values).tolist()) - {""}
        codes = set(filter(_CLASS_CODE.fullmatch, names))
        on_a_scale = any(re.fullmatch(r"-[\d.]+", name) for name in names - codes)
        signs = {"-1"} if names - codes == {"1"} or on_a_scale else set()
        return np.isin(values, list(codes - signs if names - codes else ()))
    usual = np.empty(0) if usual is None else usual
    # A code has no imaginary part, and must stand out from the other numbers' moduli.
    values, usual = (
        np.where(array.imag == 0, array.real, np.abs(array)) for array in (values, usual)
    )
    pooled = np.append(values, usual)
    if not any(_is_code(end.reduce(pooled)) for end in (np.fmin, np.fmax)):
        return np.zeros(len(values), bool)
    distinct, counts = np.unique(pooled[~np.isnan(pooled)], return_counts=True)
    low, high = (
        np.argmin([*map(_is_code, end[:_ENDS]), False]) for end in (distinct, distinct[::-1])
    )
    rest = distinct[low : len(distinct) - high]
    ends = [*range(low), *range(len(distinct) - high, len(distinct))] if len(rest) else []
    far = [distinct[at] for at in ends if _stands_out(distinct[at], counts[at] > 1, rest)]
    return np.isin(values, np.setdiff1d(far, usual))


def _is_code(value: float) -> bool:
    # A file of single precision holds -99.9 only to seven digits.
    return bool(_CODE.fullmatch(f"{value:.{10 if value % 1 == 0 else 7}g}"))


def _stands_out(code: float, repeated: bool, rest: Array) -> bool:
    if len(rest) < (1 if abs(code) >= _SURE else 2 if abs(code) >= _LARGE else 5):
        return False
    gap = max(rest[0] - code, code - rest[-1])
    step = np.median(np.diff(rest)) if rest[1:].size else 0
    # Among positive values, one negative value that recurs is no tail of theirs.
    if repeated and code < 0 < rest[0] and gap > _STEPS * step:
        return True
    if abs(code) < _LARGE and not repeated:
        return bool(gap > 5 * np.ptp(rest))
    # The ends of a grid lie one step off, and a quantity that is never negative shows no far tail.
    far = gap > (1 if repeated else 3) * np.ptp(rest) and gap > _STEPS * step
    return bool(far or (code < 0 <= rest[0] and gap > 10 * step))


def refuse_codes(column: Column, values: Array | Texts, usual: Array | None = None) -> None:
    if column.form.missing == []:
        return
    codes = find_codes(values, usual)
    if not codes.any():
        return
    codes &= ~column.holds(column.form.keep, values) & (column.sides == 0)
    example = json.dumps({column.name: [column.text[codes.argmax()].as_py()]}, ensure_ascii=False)
    column.refuse(
        codes,
        "looks like a code for a missing value",
        f"If it is one, give it in data.missing, as {example}. If it is data, list it in "
        "data.keep, or keep all such values by `missing: []`.",
    )
