"""The rows to label next: a first batch, those that teach the most, or those that may be best."""

from typing import Any, NamedTuple

import numpy as np

from lmv import progress
from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.fitting.assessment import Assessment
from lmv.fitting.fitted import Fitted
from lmv.fitting.function import Curve, scalar_model
from lmv.fitting.prediction import forecast
from lmv.fitting.targets import Targets, both_parts
from lmv.gp.curves import leading_scores
from lmv.hilbert.model import Pattern
from lmv.hilbert.sample import Sample
from lmv.inputs.frames import ScoreFrame
from lmv.rules import one_of, whole
from lmv.uncertainty import design, improvement
from lmv.uncertainty.process import Process
from lmv.uncertainty.twins import Twins, with_decades_as_logs
from lmv.validation import tied_rows

COUNT = whole(1, design.MOST_PICKS)
SIGNS = {"max": 1, "min": -1}
AIM = one_of("learn", *SIGNS)


class Suggestion(NamedTuple):
    rows: Indices
    """Positions in X, the best first."""
    targets: Mask
    """The outputs to measure in each of those rows."""
    chances: Array | None = None
    """Where the best row is sought, the chance of each to beat the best label so far."""


def first_rows(sample: Sample, count: int, labelled: Any) -> Indices:
    """Rows that are spread over this sample, and away from its `labelled` ones."""
    COUNT.check("count", count)
    flags = np.asarray(labelled)
    if flags.dtype != bool or flags.shape not in ((), (sample.n_rows,)):
        raise InputError("labelled: give true or false for each row.")
    points = with_decades_as_logs(sample.points[0])
    scores = ScoreFrame.fit(points)(points)
    return design.spread(sample, scores, np.broadcast_to(flags, sample.n_rows), count)


def suggest(
    assessment: Assessment, given: Sample, count: int, aim: str, goal: Any, measured: Any
) -> Suggestion:
    """`goal` flags the outputs that the aim is about, and `measured` those that need no label."""
    COUNT.check("count", count)
    AIM.check("aim", aim)
    fitted = assessment.fitted
    rows = fitted.preprocessed(given)
    parts = fitted.targets.parts
    has = fitted.function.model.combinations.has[rows.regions]
    labelled = _has_label(fitted, rows)
    free = has & ~_flags("measured", measured, has, parts) & ~labelled
    goals = _flags("goal", goal, has, parts)
    with progress.shown("Choosing rows"):
        if aim in SIGNS:
            return _best_rows(assessment, given, SIGNS[aim], goals, free, count)
        weights = goals.astype(np.float64)
        if fitted.function.curve:
            process = _process_of_scores(fitted, fitted.function.curve)
            weights = weights.mean(axis=1, keepdims=True)
            any_free = np.any(free, axis=1, keepdims=True)
            # That process takes each pick for a new curve, which says more than a known one's gaps.
            unseen = any_free & ~labelled.any(axis=1, keepdims=True)
            any_free = unseen if unseen.sum() >= count else any_free
            picks = _informative_rows(assessment, process, rows, weights, any_free, count).rows
            outputs = free[picks]
        else:
            process = assessment.process
            picks, outputs, _ = _informative_rows(assessment, process, rows, weights, free, count)
    return Suggestion(picks, both_parts(outputs, parts)[:, ::parts])


def _informative_rows(
    assessment: Assessment, process: Process, rows: Sample, weights: Array, free: Mask, count: int
) -> Suggestion:
    fitted = assessment.fitted
    drawn = design.drawn(process, rows, free, count)
    weights = weights[drawn]
    if fitted.spec.classes:  # a variance matters as far as the class is uncertain
        counted = rows.take(drawn)
        probabilities = assessment.probabilities(
            fitted.sharpened(fitted.outputs_at(counted), counted)
        )
        weights = weights * (1 - probabilities.max(axis=1, keepdims=True))
    promoted = design.promoted(process, rows, drawn, weights, free)
    pool = np.append(drawn, promoted)
    weights = np.pad(weights, [(0, len(promoted)), (0, 0)])
    candidates = rows.take(pool)
    # A curve has one flag for all of its positions.
    twins = _twins(fitted, candidates, slice(free.shape[1]))
    picks, outputs = design.pick(process, candidates, weights, free[pool], twins, count)
    return Suggestion(pool[picks], outputs)


def best_label(fitted: Fitted, output: int, sign: int) -> float:
    """The value to beat. Where labels differ in precision, the model's values stand for them."""
    targets = fitted.targets
    measures = targets.measures
    labels = targets.table[:, output].copy()
    if measures.errors is not None or measures.weights is not None:
        rows = np.flatnonzero(~np.isnan(labels))
        labels[rows] = fitted.outputs_at(fitted.training_rows.take(rows))[:, output]
    if measures.sides is not None:  # a limit on the wrong side only says what was not reached
        labels[sign * measures.sides[:, output] < 0] = np.nan
    return float(sign * np.nanmax(sign * labels))


def _is_on_bound(targets: Targets, output: int, sign: int, best: float) -> bool:
    return targets.bounds is not None and best == targets.bounds[int(sign > 0), output]


def _best_rows(
    assessment: Assessment, given: Sample, sign: int, goals: Mask, free: Mask, count: int
) -> Suggestion:
    fitted = assessment.fitted
    targets = fitted.targets
    output = _aimed_output(targets, goals)
    wanted = np.arange(free.shape[1]) == output
    open_rows = given.order(np.flatnonzero((free & goals)[:, output]))
    if not len(open_rows):
        return Suggestion(open_rows, free[:0], np.empty(0))
    values = np.unique(targets.table[~np.isnan(targets.table[:, output]), output])
    if len(values) < 2:  # nothing shows yet where it is better
        picks = first_rows(fitted.preprocessed(given), count, ~(free & goals)[:, output])
        return Suggestion(picks, np.tile(wanted, (len(picks), 1)))
    candidates = given.take(open_rows)
    best = best_label(fitted, output, sign)
    labels = forecast(assessment, candidates).free.distribution(output)
    if labels is None:
        raise InputError("aim: no label of this target could be validated. Label more rows.")
    # Whole numbers tie, and a tie is no gain.
    margin = 0.5 * sign * (best % 1 == 0 and not (values % 1).any())
    leads = improvement.Leads.of(labels, best + margin, sign)
    short = improvement.shortlist(leads, tied_rows(np.nan_to_num(candidates.table)), count)
    leads = leads.take(short)
    rows = fitted.preprocessed(candidates.take(short))
    covariances = _covariances(assessment, rows, output, labels.deviations[0, short])
    picks = improvement.pick(leads, covariances, _twins(fitted, rows, [output]), count)
    chances = leads.chances()[picks] * (not _is_on_bound(targets, output, sign, best))
    return Suggestion(open_rows[short[picks]], np.tile(wanted, (len(picks), 1)), chances)


def _aimed_output(targets: Targets, goals: Mask) -> int:
    if targets.classes is not None or targets.is_complex:
        raise InputError("Only a real number can be largest or smallest. Ask for rows to learn.")
    outputs = np.flatnonzero(goals.any(axis=0))
    if len(outputs) != 1:
        raise InputError(f"goal: flag the one of the {goals.shape[1]} targets that is to be best.")
    return int(outputs[0])


def _covariances(assessment: Assessment, rows: Sample, output: int, deviations: Array) -> Array:
    """Between the new labels of one output, by draw. A model that is no mixture has one draw."""
    fitted = assessment.fitted
    if fitted.mixture:
        return fitted.mixture.covariances(rows.points[0], rows.groups, output)
    curve = fitted.function.curve
    process = _process_of_scores(fitted, curve) if curve else assessment.process
    correlations = process.correlations(rows, 0 if curve else output)
    return np.asarray(correlations * np.outer(deviations, deviations))[None]


def _twins(fitted: Fitted, candidates: Sample, outputs: Any) -> Twins:
    rows = fitted.targets.labelled_rows
    labels = fitted.targets.real_table[rows][:, outputs]
    return Twins.of(candidates.table, fitted.function.model.sample.take(rows).table, labels)


def _process_of_scores(fitted: Fitted, curve: Curve) -> Process:
    """A curve is labelled as a whole, so the process of its leading score picks the rows."""
    sample = fitted.function.model.sample
    rows = fitted.targets.labelled_rows
    scores = leading_scores(curve.along, curve.grid, fitted.outputs_at(sample.take(rows)))[:, 0]
    model = scalar_model(sample, curve.across)
    return Process(model, Pattern(rows, 0 * rows), scores, np.ones((1, 1)))


def _has_label(fitted: Fitted, rows: Sample) -> Mask:
    """Flags the outputs of these rows that the fit has a label for."""
    training = fitted.training_rows
    known = ~np.isnan(fitted.targets.real_table)
    tables = [sample.table for sample in (rows, training)]
    if rows.groups is not None and training.groups is not None:
        tables = [np.c_[sample.table, sample.groups] for sample in (rows, training)]
    if np.array_equal(tables[0], tables[1], equal_nan=True):
        return known  # by position, so that an unlabelled copy of a labelled row can be picked
    kinds, of_training = np.split(tied_rows(np.vstack(tables)), [rows.n_rows])
    return np.column_stack([np.isin(kinds, of_training[flags]) for flags in known.T])


def _flags(name: str, given: Any, cells: Mask, parts: int) -> Mask:
    """A user's flags for the targets, as a flag for each of these real cells."""
    flags = np.asarray(given)
    shape = cells[:, ::parts].shape
    if flags.dtype != bool or flags.shape not in ((), shape[1:], shape, (shape[0], 1)):
        raise InputError(f"{name}: give true or false for each target, in one row or in all.")
    return np.broadcast_to(flags, shape).repeat(parts, axis=1)
