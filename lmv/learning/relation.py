"""How targets inform one another, and how their noise is related within a row.

    C = Σ_q k_q ⊗ a_q a_qᵀ + δ ⊗ N + σ² I    on the labelled cells

Each target has a kernel k_q, which column q of A lends to the others. A = I leaves them apart. δ is
1 between equal points. No row need have two targets.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.kernels import Nugget
from lmv.learning.evidence import FLOOR, log_normal, misfit, most_probable
from lmv.learning.examples import Examples
from lmv.linalg.pairs import complex_part, real_form

_CELLS, _BATCHES = 500, 6
_NOISE = 0.5  # the spread of a log noise about its guess
_OWN = 0.5  # the prior's spread of a diagonal entry of A
_LENT = 0.5  # and of the others, in A and in the root of N, for two targets
_THINNING = 0.75  # among more targets, any one is less likely to matter
_PAIRED = 10  # rows that two targets must share for one start to do
_STEPS = 60


class Relation(NamedTuple):
    loadings: Array
    """A."""
    nugget: Array
    """N."""
    noise: float


class _CellBatch(NamedTuple):
    grams: Array
    """Each k_q and then δ on the batch's rows, flat."""
    places: Indices
    """Of each entry of C in a table by pairs of rows and pairs of targets."""
    y: Array


def learn_relation(
    grams: Callable[[Indices], list[Array]],
    noises: Array,
    examples: Examples,
    nugget: bool,
    offsets: bool,
) -> Relation:
    """For labels of unit spread. `grams` gives each k_q on some rows, and `noises` are guesses.

    With `offsets`, C also has a constant for each target, whose labels may miss its true mean.
    The result relates real numbers, so a complex target counts as its two parts.
    """
    size = len(noises := noises.repeat(examples.width))
    batches = [_batch(grams(rows), rows, examples) for rows in _rows(examples)]
    eye = np.eye(size)
    apart = 1 - np.kron(np.eye(size // examples.width), np.ones((examples.width,) * 2))
    others = apart * _LENT / (size // examples.width - 1) ** _THINNING

    def tied(matrices: Array) -> Array:
        """Each block between complex targets turns a phase, and so has two free entries."""
        return matrices if examples.width == 1 else real_form(complex_part(matrices))

    prior = np.column_stack(
        [np.log([*(noises - noises.min() / 2), noises.min() / 2]), np.full(size + 1, _NOISE)]
    )
    sizes = np.mean([batch.grams[:size, 0] for batch in batches], axis=0)

    def parts(x: Array) -> tuple[Array, Array, Array, float]:
        of_loadings, of_root = tied(x[: 2 * size**2].reshape(2, size, size))
        *variances, noise = log_normal(x[2 * size**2 :], prior)
        spreads = nugget * np.sqrt(variances)[:, None]
        loadings = eye + (_OWN * eye + others) * of_loadings
        return loadings, spreads * (eye + others * of_root), spreads, float(noise)

    floor = FLOOR * (1 + sizes.sum())

    def likelihood(x: Array) -> tuple[float, Array]:
        loadings, root, spreads, noise = parts(x)
        couplings = np.concatenate([np.einsum("sq,tq->qst", loadings, loadings), [root @ root.T]])
        total, of_noise, slopes = 0.0, 0.0, np.zeros(couplings.shape)
        for flat, places, y in batches:
            table = flat.T @ couplings.reshape(size + 1, -1)
            table += offsets * eye.ravel()
            covariance = table.take(places)
            covariance.flat[:: len(y) + 1] += noise + floor
            cost, slope = misfit(covariance, y)
            table[:] = 0
            table.put(places, slope)
            slopes += (flat @ table).reshape(slopes.shape)
            total, of_noise = total + cost, of_noise + slope.trace()
        of_loadings = 2 * np.einsum("qst,tq->sq", slopes[:-1], loadings) * (_OWN * eye + others)
        of_root = 2 * slopes[-1] @ root
        of_logs = np.append((of_root * root).sum(axis=1) / 2, noise * of_noise) * prior[:, 1]
        return total, np.append(tied(np.stack([of_loadings, of_root * spreads * others])), of_logs)

    # Without rows in common, the slope at A = I hardly tells a relation's sign.
    known = 1.0 * ~np.isnan(examples.y)
    phases = [0, 1, -1, 1j, -1j][: 1 + 2 * examples.width * ((known.T @ known).min() < _PAIRED)]
    firsts = [real_form(np.full((size // 2,) * 2, z)) if examples.width == 2 else z for z in phases]
    starts = [np.append(2 * first * apart, np.zeros(size**2 + size + 1)) for first in firsts]
    optima = [most_probable(likelihood, x, slice(None), _STEPS) for x in starts]
    loadings, root, _, noise = parts(min(optima, key=lambda found: found.cost).x)
    return Relation(loadings, root @ root.T, noise + floor)


def _rows(examples: Examples) -> list[Indices]:
    """Batches of rows, among which those of a rare target come first."""
    known, order = ~np.isnan(examples.y), examples.order
    turns = np.where(known[order], np.cumsum(known[order], axis=0), len(order)).min(axis=1)
    size = max(2, int(_CELLS / known.sum(axis=1).mean() / examples.width))
    kept = order[np.argsort(turns, kind="stable")][: size * _BATCHES]
    return examples.parts(order[np.isin(order, kept)], size, _BATCHES)


def _batch(grams: list[Array], rows: Indices, examples: Examples) -> _CellBatch:
    y, points = examples.real(examples.standard[rows]), examples.points[rows]
    (at, outputs), size = np.nonzero(~np.isnan(y)), y.shape[1]
    places = (at[:, None] * len(y) + at) * size**2 + outputs[:, None] * size + outputs
    grams = [gram for gram in grams for _ in range(examples.width)]
    flat = np.reshape([*grams, Nugget().matrix(points, points)], (size + 1, -1))
    return _CellBatch(flat, places, y[at, outputs, None])
