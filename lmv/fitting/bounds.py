"""The bounds of the targets, within which predictions stay and at which labels are censored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.fitting.measured import Measured
from lmv.fitting.targets import Targets
from lmv.rules import AUTO, NONE, Rule, is_list, is_number

End = float | None | Sequence[float | None]
Bounds = Literal["auto"] | Sequence[End] | None


def _is_end(value: Any) -> bool:
    each = value if is_list(value) else [value]
    return all(end is None or is_number(end) or end in (-np.inf, np.inf) for end in each)


def _is_pair(value: Any) -> bool:
    if not (is_list(value) and len(value) == 2 and all(map(_is_end, value))):
        return False
    sizes = {len(end) for end in value if is_list(end)}
    return len(sizes) < 2 and bool(np.less(*as_ends(value, max(sizes, default=1))).all())


BOUNDS = AUTO | NONE | Rule(_is_pair, "a lower and a higher end, of which either may be open")


def as_ends(given: Any, outputs: int) -> Array:
    """A row of the lower ends and a row of the upper ones, which are infinite where open."""
    rows = []
    for end, far in zip(given, (-np.inf, np.inf), strict=True):
        values = np.array(end, dtype=np.float64)
        if values.shape not in ((), (outputs,)):
            raise InputError(f"bounds: a list of ends needs one for each of the {outputs} targets.")
        rows.append(np.broadcast_to(np.where(np.isnan(values), far, values), outputs))
    return np.array(rows)


def require_within(table: Array, ends: Array, given: Measured) -> None:
    for column, (low, high) in zip(table.T[:, :, None], ends.T, strict=True):
        remedy = f"Its target must lie from {low:g} to {high:g}. Mend it, or widen the bounds."
        given.refuse("bounds", (column < low) | (column > high), column, remedy)


def with_bounds(targets: Targets, bounds: Bounds, given: Measured) -> Targets:
    """ "auto" only keeps predictions from 0 on, since a label of 0 is often an exact count."""
    table = targets.table
    is_curve = targets.grid is not None
    if bounds is None or (AUTO.test(bounds) and targets.is_complex):
        return targets
    if AUTO.test(bounds):
        sides = 0 if targets.measures.sides is None else targets.measures.sides
        negative = ((table < 0) | ((table == 0) & (sides < 0))).any(axis=0)
        negative = negative | np.isnan(table).all(axis=0) if not is_curve else negative.any()
        low = np.where(negative, -np.inf, np.zeros(table.shape[1]))
        ends = np.array([low, np.full(len(low), np.inf)])
        return replace(targets, bounds=ends) if np.isfinite(low).any() else targets
    if targets.is_complex:
        raise InputError("bounds: complex numbers have no order. Leave them out.")
    if is_curve and any(map(is_list, bounds)):
        raise InputError("bounds: all positions of a curve share theirs. Give two numbers.")
    low, high = ends = as_ends(bounds, table.shape[1])
    require_within(table, ends, given)
    sides = 1.0 * (table == high) - (table == low)
    if targets.measures.sides is not None:
        sides = np.where(targets.measures.sides, targets.measures.sides, sides)
    measures = replace(targets.measures, sides=sides).take()
    return replace(targets, measures=measures, bounds=ends, stops_at_bounds=True)
