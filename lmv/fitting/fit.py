"""The steps of a fit, for every model type: prepare X once, then fit each setting and fold.

An estimator's `fit(X, y)` is `fit(spec, prepare(spec, X), y)`. A study's tasks call the same
functions, with one preparation for many specs.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from lmv import progress
from lmv.arrays import Array, Indices
from lmv.errors import InputError, TooFewLabels
from lmv.fitting import hilbert
from lmv.fitting.bounds import with_bounds
from lmv.fitting.fitted import Fitted, Spec
from lmv.fitting.inputs import Preparation
from lmv.fitting.lasso import fit as lasso
from lmv.fitting.lasso.spec import LassoSpec
from lmv.fitting.measured import Unhonoured, as_measured, with_cells_read, with_measures
from lmv.fitting.spec import HilbertSpec
from lmv.fitting.targets import Targets, require_suitable
from lmv.hilbert.model import Combinations
from lmv.hilbert.problem import Problem
from lmv.linalg.cache import Cache
from lmv.solution import Starts


def prepare(spec: Spec, X: Any) -> Preparation:
    """Read X. Any spec that takes the same columns can use the result, with any labels."""
    return Preparation(spec.structure.read_inputs(X))


def fit(spec: Spec, prepared: Preparation, y: Any, earlier: Starts | None = None) -> Fitted:
    """Fit to the labels. `earlier` holds the first starts' outcomes, if `run_starts` gave them."""
    with progress.shown(f"Fitting {prepared.sample.n_rows:,} rows"):
        return fit_targets(spec, prepared, _suitable_targets(spec, prepared, y), earlier)


def fit_targets(
    spec: Spec, prepared: Preparation, targets: Targets, earlier: Starts | None = None
) -> Fitted:
    if isinstance(spec, LassoSpec):
        return lasso.fit(spec, prepared, targets, earlier)
    return hilbert.fit(spec, prepared, targets, earlier)


def check(spec: Spec, prepared: Preparation, y: Any) -> None:
    """Refuse data that do not suit the spec or the memory, so that a study stops before a solve."""
    targets = _suitable_targets(spec, prepared, y)
    if isinstance(spec, LassoSpec):
        lasso.check(spec, prepared, targets)
    else:
        hilbert.check(spec, prepared, targets)


def run_starts(spec: Spec, prepared: Preparation, y: Any, starts: range) -> Starts:
    """The outcomes of these starts alone, to be joined and given to `fit`."""
    targets = _suitable_targets(spec, prepared, y)
    if isinstance(spec, LassoSpec):
        return lasso.run_starts(spec, prepared, targets, starts)
    return hilbert.run_starts(spec, prepared, targets, starts)


def held_out(fitted: Fitted, folds: Indices, cache: Cache) -> Array:
    """What the model gives for each label while that label's fold is hidden.

    `folds` has a number for each row or for each label, and the result has a column for each
    output. A label whose fold is −1 is never hidden, and its result means nothing.

    If the fit has learnt its kernel, each fold is a whole new fit. Otherwise a fold finds only the
    targets' centre anew, and keeps their spread, the coupling and what "auto" chose.
    """
    shape = fitted.targets.table.shape
    folds = np.broadcast_to(np.reshape(folds, (shape[0], -1)), shape)
    if isinstance(fitted.spec, LassoSpec):
        return fitted.targets.bounded(lasso.held_out(fitted, folds, cache))
    return fitted.targets.bounded(hilbert.held_out(fitted, folds, cache))


def refitted_without(fitted: Fitted, folds: Indices, cache: Cache) -> Array:
    """The outputs at all rows of a whole new fit that lacks every label whose fold is not −1."""
    targets = fitted.targets
    rest = replace(targets, table=np.where(folds < 0, targets.table, np.nan))
    report = fit_targets(fitted.spec, Preparation(fitted.inputs, cache), rest).report
    assert report
    return targets.as_numbers(targets.bounded(report.outputs))


def dense_problem(spec: HilbertSpec, prepared: Preparation, y: Any) -> Problem:
    """The problem that `fit` solves, as the paper's matrices."""
    targets = _suitable_targets(spec, prepared, y)
    posed = hilbert.problem(spec, prepared, targets)
    return replace(posed.dense(), is_complex=targets.is_complex)


def read_targets(spec: Spec, prepared: Preparation, y: Any) -> Targets:
    """y as a table, which is complex if any part of the problem is. y may be `Measured`."""
    sample = prepared.sample
    given = as_measured(y)
    if spec.classes:
        targets = spec.classes.read(given.y, sample.n_rows, given.weights(sample.n_rows))
    else:
        given = with_cells_read(given)
        targets = spec.structure.read_targets(prepared, given.y)
    outputs = targets.combinations
    if not targets.outputs:  # the cache knows combinations by their identity, so settings share one
        outputs = prepared.cache(Combinations.identity, targets.table.shape[1])
    if isinstance(spec, LassoSpec):
        is_complex = lasso.is_complex(spec, prepared)
    else:
        is_complex = spec.structure.is_complex(spec, sample, outputs)
    if is_complex and spec.classes:
        raise InputError("A class is told by a real value. Give a real kernel and coupling.")
    table = targets.table.astype(complex) if is_complex else targets.table
    targets = with_measures(replace(targets, table=table, combinations=outputs), given)
    return with_bounds(targets, spec.bounds, given)


def _suitable_targets(spec: Spec, prepared: Preparation, y: Any) -> Targets:
    targets = read_targets(spec, prepared, y)
    measures = targets.measures
    if targets.grid is not None and (measures.weights is not None or measures.errors is not None):
        raise InputError("A model of curves takes no weights or errors. Use a multiview regressor.")
    if measures.needs_posterior and isinstance(spec, LassoSpec):
        raise Unhonoured.of(measures, "the group lasso has none")
    if measures.groups is not None and not np.ptp(measures.groups[targets.labelled_rows]):
        raise Unhonoured("groups: all labels are in one group. Label rows of at least two.")
    if measures.sides is not None:
        _require_exact_label(targets.table, measures.sides)
    for region, loss in enumerate(() if spec.classes else spec.losses):
        if loss.margin or targets.is_complex:
            require_suitable(targets.table[prepared.sample.regions == region], loss)
    return targets


def _require_exact_label(table: Array, sides: Array) -> None:
    """Limits that all point one way would let the function run off without end."""
    counts = np.count_nonzero(~np.isnan(table), axis=0)
    for output in np.flatnonzero((counts > 0) & (np.abs(sides.sum(axis=0)) == counts)):
        which = f" of target {output + 1}" * (len(counts) > 1)
        raise TooFewLabels(
            f"Every label{which} is a limit or on a bound, and all on one side. That tells no "
            "value, so label a row that was measured."
        )
