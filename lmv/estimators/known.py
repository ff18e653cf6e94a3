"""A fit that also takes in the targets that are known at new rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.estimators.labelled import Labelled
from lmv.estimators.posed import Posed
from lmv.estimators.targets import as_values
from lmv.hilbert.laplacians import Weights
from lmv.hilbert.model import HilbertModel, Pattern
from lmv.hilbert.reduction import Objective
from lmv.hilbert.reductions.assembly import reduce
from lmv.hilbert.reductions.sizes import landmark_count
from lmv.hilbert.sample import Sample
from lmv.linalg.cache import Cache
from lmv.linalg.pairs import paired
from lmv.progress import steps
from lmv.uncertainty.process import Process
from lmv.validation import tied_rows

TOGETHER = 2000
"""About so many known values go into one solve, so that the time grows only as their number."""


class Informed(NamedTuple):
    rows: Indices
    outputs: Array
    process: Callable[[], Process]


Solved = tuple[HilbertModel, Array, tuple[Pattern, Array]]
"""A model with more rows, its coefficients, and the labels that its process is told."""


def as_known(known: Any, has: Mask, is_complex: bool) -> Array:
    if np.iscomplexobj(table := as_values(known, "known")) and not is_complex:
        raise InputError("known: these values are complex, and the model was fitted to real ones.")
    if (table := table.reshape(len(table), -1)).shape != has.shape:
        raise InputError(
            f"known: give {len(has)} rows, as X has, and {has.shape[1]} columns, as y has, not "
            f"{len(table)} and {table.shape[1]}. Mark what is not known with NaN."
        )
    for row, output in np.argwhere(~np.isnan(table) & ~has):
        raise InputError(f"known: the region of row {row} has no output {output}. Give NaN there.")
    return paired(table) if is_complex else table


def news(labelled: Labelled, training: Sample, sample: Sample, known: Array) -> Array:
    """The known values without those that repeat a label, or one another, at the same inputs."""
    keys = []
    for own, table in ((training, labelled.table), (sample, known)):
        rows, outputs = np.nonzero(~np.isnan(table))
        # Single precision, since a value may have been through a file or a transform.
        mantissas, exponents = np.frexp(
            np.column_stack([own.take(rows).table, table[rows, outputs]])
        )
        keys.append(np.column_stack([mantissas.astype(np.float32), exponents, outputs]))
    firsts = np.unique(tied_rows(np.vstack(keys)), return_index=True)[1] - len(keys[0])
    fresh, firsts = np.full(known.shape, np.nan), firsts[firsts >= 0]
    fresh[rows[firsts], outputs[firsts]] = known[rows[firsts], outputs[firsts]]
    return np.where(labelled.whole(~np.isnan(fresh)), known, np.nan)


def with_known(posed: Posed, sample: Sample, known: Array) -> Iterator[tuple[Indices, *Solved]]:
    """The rows of each solve, with its result. New labels change no kernel, scale or noise."""
    if any(isinstance(graph, Weights) for graph in posed.setting.graphs):
        raise InputError("known: your graph has no new rows. Fit with them and their labels.")
    counts = np.count_nonzero(~np.isnan(known), axis=1)
    parts = max(1, round(counts.sum() / TOGETHER))
    # Along the first input, so that rows share a solve with their neighbours.
    order = np.argsort(sample.points[0][:, 0], kind="stable")
    ends = np.searchsorted(np.cumsum(counts[order]), np.arange(1, parts) * counts.sum() / parts)
    for rows in steps(np.split(order, ends), "Taking in the known targets"):
        added = rows[counts[rows] > 0]
        yield rows, *_solve(posed, sample.take(added), known[added])


def _solve(posed: Posed, added: Sample, known: Array) -> Solved:
    model = replace(posed.model, sample=posed.model.sample.followed_by(added))
    setting, cache = posed.setting, Cache()
    pattern, labels, telling = posed.labelled.extended(model.sample, known)
    landmark_count(model, pattern, setting, setting.landmarks, cache)
    coef = posed.quick_coef(Objective(reduce(model, pattern, setting, cache), labels))
    return model, coef, (pattern.keep(telling), labels.values[telling])
