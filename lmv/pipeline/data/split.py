"""A setting's training and test labels, and the validation folds of the training labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError, TooFewLabels
from lmv.pipeline.data.source import Source, draw_key
from lmv.pipeline.data.streams import stream
from lmv.pipeline.study.schema import Data, LabelBudget
from lmv.validation import deal_by_class, deal_folds

FIRST_BATCH = "`lmv suggest STUDY.yaml` gives rows to label first."


@dataclass(frozen=True, eq=False)
class Split:
    """Masks of the training and the test labels, by row and target."""

    known: Mask
    test: Mask

    @classmethod
    def of(cls, source: Source, data: Data, seed: int) -> Self:
        observed = source.labelled
        scored = observed & source.tested
        test_rows = _test_rows(source, data, np.any(scored, axis=1), seed)
        test = scored & test_rows[:, None]
        known = observed & ~test
        if data.labelled:
            pool = scored.any(axis=1) & ~test_rows
            hidden = pool & ~_budget(source, data.labelled, pool, seed)
            known[hidden] = False
            if data.test is None:
                # The rest of a unit at which the budget ran out is neither known nor tested.
                new = ~np.isin(source.units, source.units[pool & ~hidden])
                test = scored & (hidden & new)[:, None]
        if not scored.any():
            raise TooFewLabels(f"data.targets: no row has a label yet. {FIRST_BATCH}")
        if not (known & source.tested).any():
            raise InputError(
                "data.targets: no label is left to train on. Label more rows, or keep fewer for "
                "the test."
            )
        if source.times is not None and not np.ptp(source.times[known.any(axis=1)]):
            raise InputError(
                "validation.order: all training labels are of one time, so none can be predicted "
                "from earlier ones. Remove this key, or keep fewer rows for the test."
            )
        return cls(known, test)

    @classmethod
    def whole(cls, source: Source) -> Self:
        """With all labels for training."""
        return cls(source.labelled, np.zeros_like(source.labelled))


def _test_rows(source: Source, data: Data, labelled: Mask, seed: int) -> Mask:
    if source.test_rows is not None:
        return source.test_rows
    if data.test is None or data.test.fraction is None:
        return np.zeros(len(source), bool)
    if source.times is not None:  # the latest rows, with all others of the same time
        times = np.sort(source.times[labelled])
        first = times[-max(1, round(data.test.fraction * len(times)))]
        return np.asarray(source.times >= max(first, times[times > times[0]].min(initial=np.inf)))
    # The draw looks at no label, so the test labels cannot steer what is learnt.
    units = source.units
    order = stream(seed, "test").permutation(np.unique(units[labelled]))
    return np.isin(units, order[: max(1, round(data.test.fraction * len(order)))])


def _budget(source: Source, budget: LabelBudget, pool: Mask, seed: int) -> Mask:
    """The rows that keep their labels. One order serves every budget, so budgets are nested."""
    order = stream(seed, "labels").permutation(len(source))
    order = order[pool[order]]
    # The rows of a unit follow each other, so the budget cuts at most one unit.
    order = order[np.argsort(deal_folds(source.units[order]), kind="stable")]
    if budget.count:
        kept = _first(order, budget.count, "count", "rows have")
    elif budget.per_class:
        if not source.has_classes:
            raise InputError("data.labelled.per_class: these targets are no classes. Use `count`.")
        classes = source.observed[order, 0]
        kept = np.concatenate(
            [
                _first(order[classes == c], budget.per_class, "per_class", f"rows of {c!r} have")
                for c in np.unique(classes).tolist()
            ]
        )
    else:
        kept = source.draws[draw_key(budget)][seed]
        if not pool[kept].all():
            raise InputError(
                f"data.labelled.array: draw {seed} names position {kept[~pool[kept]][0]}, which is "
                "a test row or has no label. Positions count from 0."
            )
    return np.isin(np.arange(len(source)), kept)


def _first(order: Indices, count: int, key: str, rows_have: str) -> Indices:
    if count > len(order):
        raise InputError(
            f"data.labelled.{key}: only {len(order)} training {rows_have} a label. "
            "Ask for no more than that."
        )
    return order[:count]


def make_folds(source: Source, split: Split, seed: int, count: int) -> Indices:
    """A fold for each scored label and −1 elsewhere. With a count of 0, a fold for each unit."""
    cells = split.known & source.tested
    rows = np.flatnonzero(cells.any(axis=1))
    if source.times is not None:
        return np.where(cells, _periods(source.times, rows, count)[:, None], -1)
    rows = rows[stream(seed, "folds").permutation(len(rows))]
    classes = np.zeros(len(rows), int)
    if source.has_classes:
        classes = np.unique(source.observed[rows, 0], return_inverse=True)[1]
    row_folds = np.full(len(source), -1)
    row_folds[rows] = deal_by_class(source.units[rows], classes, count)
    return np.where(cells, row_folds[:, None], -1)


def _periods(times: Array, rows: Indices, count: int) -> Indices:
    """Up to `count` periods that share these rows about evenly, after a first one of −1."""
    ordered = np.sort(times[rows])
    starts = np.unique(ordered[len(rows) * np.arange(1, count + 1) // (count + 1)])
    return np.searchsorted(starts[starts > ordered[0]], times, side="right") - 1


def validated(
    source: Source, split: Split, folds: Indices, hold_out: Callable[[Indices], Array]
) -> Array:
    """What `hold_out` gives for these folds. In time, each also hides all later labels."""
    if source.times is None or folds.max() < 0:
        return hold_out(folds)
    held = np.zeros(1)
    for fold in range(folds.max() + 1):
        rows = (folds == fold).any(axis=1, keepdims=True)
        later = split.known & (source.times >= source.times[rows[:, 0]].min())[:, None]
        held = np.where(folds == fold, hold_out(np.where(later, 0, -1)), held)
    return np.asarray(held)
