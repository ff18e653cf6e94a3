"""Solving again with the targets that are known at new rows as further labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.fitting import hilbert
from lmv.fitting.bounds import require_within
from lmv.fitting.fitted import Fitted
from lmv.fitting.function import HilbertFunction
from lmv.fitting.inputs import Preparation
from lmv.fitting.labelled import Labelled, Observations
from lmv.fitting.measured import Measured, with_cells_read
from lmv.fitting.posed import Posed
from lmv.fitting.spec import HilbertSpec
from lmv.fitting.targets import as_values, both_parts
from lmv.hilbert.laplacians import Weights
from lmv.hilbert.reduction import Objective
from lmv.hilbert.reductions.assembly import reduce
from lmv.hilbert.reductions.sizes import landmark_count
from lmv.hilbert.sample import Sample
from lmv.linalg.cache import Cache
from lmv.linalg.pairs import paired
from lmv.progress import steps
from lmv.validation import tied_rows

TOGETHER = 2000
"""About so many known values go into one solve, so that the time grows only as their number."""


class Informed(NamedTuple):
    """The result of one solve with known targets."""

    rows: Indices
    """The new rows that it predicts."""
    function: HilbertFunction
    observations: Observations


def new_labels(fitted: Fitted, rows: Sample, known: Any) -> Array:
    """The user's table of known targets as real numbers, with NaN for all that the fit has."""
    if not isinstance(fitted.spec, HilbertSpec):
        raise InputError("known: only a multiview or localised model takes in known targets.")
    targets = fitted.targets
    read = with_cells_read(Measured(targets.in_order(known, "known")))
    if read.censored is not None:
        raise InputError("known: only exact values can be known. Give NaN in place of a limit.")
    table = as_values(read.y, "known")
    if np.iscomplexobj(table) and not targets.is_complex:
        raise InputError("known: these values are complex, and the model was fitted to real ones.")
    table = table.reshape(len(table), -1)
    has = targets.combinations.has[rows.regions]
    if table.shape != has.shape:
        raise InputError(
            f"known: give {len(has)} rows, as X has, and {has.shape[1]} columns, as y has, not "
            f"{len(table)} and {table.shape[1]}. Mark what is not known with NaN."
        )
    for row, output in np.argwhere(~np.isnan(table) & ~has):
        raise InputError(f"known: the region of row {row} has no output {output}. Give NaN there.")
    if targets.stops_at_bounds and targets.bounds is not None:
        require_within(table, targets.bounds, read)
    return _without_repeats(fitted, rows, paired(table) if targets.is_complex else table)


def _without_repeats(fitted: Fitted, rows: Sample, known: Array) -> Array:
    """The known values without those that repeat a label, or one another, at the same inputs."""
    of_labels = _cell_keys(fitted.function.model.sample, fitted.targets.real_table)
    kinds = tied_rows(np.vstack([of_labels, _cell_keys(rows, known)]))
    firsts = np.unique(kinds, return_index=True)[1] - len(of_labels)
    is_new = np.zeros(known.shape, dtype=bool)
    is_new.flat[np.flatnonzero(~np.isnan(known))[firsts[firsts >= 0]]] = True
    return np.where(both_parts(is_new, fitted.targets.parts), known, np.nan)


def _cell_keys(sample: Sample, table: Array) -> Array:
    """A row for each value of the table, which is equal for equal inputs, output and value."""
    rows, outputs = np.nonzero(~np.isnan(table))
    mantissas, exponents = np.frexp(
        np.column_stack([sample.take(rows).table, table[rows, outputs]])
    )
    # Single precision, since a value may have been through a file or a transform.
    return np.column_stack([mantissas.astype(np.float32), exponents, outputs])


def related_problem(fitted: Fitted, labelled: Labelled) -> Posed:
    """The fit's problem. Labels without gaps needed no coregionalisation, so it is learnt now."""
    spec, function = hilbert.hilbert_parts(fitted)
    outputs = labelled.examples.y.shape[1]
    options = spec.learning_options(function.model.sample, labelled, outputs)
    if not options.relation or labelled.examples.has_gaps:
        posed = hilbert.posed_with(spec, function.model, labelled, function.regulariser)
        return replace(posed, likelihoods=function.likelihoods)
    return hilbert.problem(spec, Preparation(fitted.inputs), fitted.targets, expects_gaps=True)


def solve_with(fitted: Fitted, posed: Posed, rows: Sample, known: Array) -> Iterator[Informed]:
    """One solve for each batch of these rows. The new labels change no kernel, scale or noise."""
    if any(isinstance(graph, Weights) for graph in posed.regulariser.graphs):
        raise InputError("known: your graph has no new rows. Fit with them and their labels.")
    function = hilbert.hilbert_parts(fitted)[1]
    counts = np.count_nonzero(~np.isnan(known), axis=1)
    batches = max(1, round(counts.sum() / TOGETHER))
    # Along the first input, so that rows share a solve with their neighbours.
    order = np.argsort(rows.points[0][:, 0], kind="stable")
    ends = np.searchsorted(np.cumsum(counts[order]), np.arange(1, batches) * counts.sum() / batches)
    for batch in steps(np.split(order, ends), "Taking in the known targets"):
        added = batch[counts[batch] > 0]
        model = replace(posed.model, sample=posed.model.sample.followed_by(rows.take(added)))
        pattern, labels, observations = posed.labelled.extended(model.sample, known[added])
        if posed.likelihoods:
            groups = rows.take(added).groups
            mixture = posed.mixture().with_labels(model.sample.points[0], known[added], groups)
            yield Informed(batch, replace(function, mixture=mixture.solved()[0]), observations)
            continue
        regulariser = posed.regulariser
        cache = Cache()
        landmark_count(model, pattern, regulariser, regulariser.landmarks, cache)  # for the memory
        objective = Objective(reduce(model, pattern, regulariser, cache), labels)
        solved = posed.quick_minimiser(objective)
        informed = replace(function, model=model, coef=solved.coef, scaling=solved.scaling)
        yield Informed(batch, replace(informed, mixture=None), observations)
