"""The rows whose labels would cut a fit's variance most."""

from typing import Any, NamedTuple

import numpy as np

from lmv import progress
from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.fitting.assessment import Assessment
from lmv.fitting.fitted import Fitted
from lmv.fitting.function import Curve, scalar_model
from lmv.fitting.targets import both_parts
from lmv.gp.curves import leading_scores
from lmv.hilbert.model import Pattern
from lmv.hilbert.sample import Sample
from lmv.rules import whole
from lmv.uncertainty import design
from lmv.uncertainty.covariance import Places
from lmv.uncertainty.process import Process, is_among

COUNT = whole(1, design.MOST_PICKS)


class Suggestion(NamedTuple):
    rows: Indices
    """Positions in X, the best first."""
    targets: Mask
    """The outputs to measure in each of those rows."""


def suggest(assessment: Assessment, X: Any, count: int, goal: Any, measured: Any) -> Suggestion:
    """`goal` flags the outputs whose variance counts, and `measured` those that need no label."""
    COUNT.check("count", count)
    fitted = assessment.fitted
    rows = fitted.preprocessed(fitted.inputs.reader.read(X))
    parts = fitted.targets.parts
    has = fitted.function.model.combinations.has[rows.regions]
    labelled = _has_label(fitted, rows)
    free = has & ~_flags("measured", measured, has, parts) & ~labelled
    weights = _flags("goal", goal, has, parts).astype(np.float64)
    with progress.shown("Choosing rows"):
        if fitted.function.curve:
            process = _process_of_scores(fitted, fitted.function.curve)
            weights = weights.mean(axis=1, keepdims=True)
            any_free = np.any(free, axis=1, keepdims=True)
            # That process takes each pick for a new curve, which says more than a known one's gaps.
            unseen = any_free & ~labelled.any(axis=1, keepdims=True)
            any_free = unseen if unseen.sum() >= count else any_free
            picks = _pick(assessment, process, rows, weights, any_free, count).rows
            outputs = free[picks]
        else:
            picks, outputs = _pick(assessment, assessment.process, rows, weights, free, count)
    return Suggestion(picks, both_parts(outputs, parts)[:, ::parts])


def _pick(
    assessment: Assessment, process: Process, rows: Sample, weights: Array, free: Mask, count: int
) -> Suggestion:
    drawn = design.drawn(process, rows, free, count)
    candidates = rows.take(drawn)
    weights = weights[drawn]
    fitted = assessment.fitted
    if fitted.spec.classes:  # a variance matters as far as the class is uncertain
        decisions = fitted.sharpened(fitted.outputs_at(candidates), candidates)
        probabilities = assessment.probabilities(decisions)
        weights = weights * (1 - probabilities.max(axis=1, keepdims=True))
    picks, outputs = design.pick(process, candidates, weights, free[drawn], count)
    return Suggestion(drawn[picks], outputs)


def _process_of_scores(fitted: Fitted, curve: Curve) -> Process:
    """A curve is labelled as a whole, so the process of its leading score picks the rows."""
    sample = fitted.function.model.sample
    rows = fitted.targets.labelled_rows
    scores = leading_scores(curve.along, curve.grid, fitted.outputs_at(sample.take(rows)))[:, 0]
    model = scalar_model(sample, curve.across)
    return Process(model, Pattern(rows, 0 * rows), scores, np.ones((1, 1)))


def _has_label(fitted: Fitted, rows: Sample) -> Mask:
    """Flags the outputs of these rows that the fit has a label for."""
    training = fitted.function.model.sample
    known = ~np.isnan(fitted.targets.real_table)
    if np.array_equal(training.table, rows.table, equal_nan=True):
        return known  # by position, so that an unlabelled copy of a labelled row can be picked
    every = np.ones((rows.n_rows, known.shape[1]), dtype=bool)
    labelled = is_among(Places(rows, *np.nonzero(every)), Places(training, *np.nonzero(known)))
    return labelled.reshape(every.shape)


def _flags(name: str, given: Any, cells: Mask, parts: int) -> Mask:
    """A user's flags for the targets, as a flag for each of these real cells."""
    flags = np.asarray(given)
    shape = cells[:, ::parts].shape
    if flags.dtype != bool or flags.shape not in ((), shape[1:], shape, (shape[0], 1)):
        raise InputError(f"{name}: give true or false for each target, in one row or in all.")
    return np.broadcast_to(flags, shape).repeat(parts, axis=1)
