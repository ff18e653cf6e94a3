"""Λ of positive sums of piecewise-linear kernels, such as Brownian and Wendland, in fractions.

Such a kernel is linear on each side of the diagonal. So the cardinal functions are hats between
the outermost points, where the Lebesgue function is 1. Beyond them k(x, x_i) is linear in x_i:
only the two outermost points get a weight, linear in x, and Λ is reached at an end of the domain.
"""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from lmv.admissibility.blocks import BlockKernel
from lmv.admissibility.domain import Box
from lmv.admissibility.norms import norming_vectors
from lmv.admissibility.verdict import LebesgueCheck, proved, searched, unknown, worst
from lmv.arrays import EPS, Array
from lmv.linalg.norms import row_norms

MAX_OUTPUTS = 12
"""The most outputs for exact arithmetic, beyond which the fractions grow too long."""

Exact = NDArray[np.object_]


def exact_constant(kernel: BlockKernel, points: Array, box: Box, p: float) -> LebesgueCheck:
    """Λ, from one pass over the points. Each float counts as the fraction that it is."""
    outermost = np.unique([points.min(), points.max()])
    ends = np.stack([box.low, box.high])
    weights = _gauss_jordan(_exact_gram(kernel, np.append(outermost, ends), len(outermost)))
    if weights is None:
        return unknown(points[0], "K is singular: an output's kernel vanishes at a point.")
    n = kernel.outputs
    by_end = weights.reshape(len(outermost), n, 2, n).transpose(2, 0, 1, 3)
    pairs = zip(by_end, ends, strict=True)
    return worst([_check_end(blocks, end, outermost[:1], p) for blocks, end in pairs])


def _check_end(blocks: Exact, end: Array, point: Array, p: float) -> LebesgueCheck:
    """The verdict from the weights at one end of the domain. `point` is one of the set."""
    column_sums = np.abs(blocks).sum(axis=1)
    row_sums = np.abs(blocks).sum(axis=2)
    exact = p == 1 or blocks.shape[-1] == 1
    if exact:
        upper = column_sums.sum(axis=0).max()
    else:  # by Riesz–Thorin, no p-norm of a block exceeds both its 1-norm and its ∞-norm
        upper = np.hstack([column_sums, row_sums]).max(axis=1).sum()
    if upper <= 1:
        return proved(point, "The kernel is piecewise linear, and Λ = 1 in exact arithmetic.")
    if exact:
        reason = "In exact arithmetic the Lebesgue function exceeds 1 at an end of the domain."
        return LebesgueCheck(float(upper), float(upper), end, "not_admissible", reason)
    rounded = blocks.astype(np.float64)
    direction = norming_vectors(rounded[None], p)[0][0]
    error = 8 * EPS * rounded.size * float(upper)
    lower = row_norms(rounded @ direction, p).sum() - error
    return searched(lower, float(upper) + error, end, point)


def _fractions(values: Array) -> Exact:
    return np.asarray(np.frompyfunc(Fraction, 1, 1)(values))


def _exact_gram(kernel: BlockKernel, x: Array, count: int) -> Exact:
    """The block matrix of k(x_i, x_j), for the first `count` points x_i."""
    exact = _fractions(x)
    row_is_smaller = x[:count, None] <= x
    parts = []
    for scalar, coupling in kernel.terms:
        for weight, term in scalar.terms():
            assert term.interval
            assert term.linear_pieces
            low, high = map(Fraction, term.interval)
            a, b, c, d = map(Fraction, term.linear_pieces)
            # On the unit interval, u is the smaller of the two points and v the larger.
            columns = (exact - low) / (high - low)
            rows = columns[:count, None]
            u = np.where(row_is_smaller, rows, columns)
            v = np.where(row_is_smaller, columns, rows)
            values = a + b * u + (c + d * u) * v
            parts.append(np.kron(values, Fraction(weight) * _fractions(coupling)))
    return np.asarray(sum(parts[1:], parts[0]))


def _gauss_jordan(rows: Exact) -> Exact | None:
    """K⁻¹B from [K B], which it overwrites; None if the semidefinite K is singular."""
    for i, row in enumerate(rows):
        if not row[i]:
            return None
        row /= row[i]
        others = np.arange(len(rows)) != i
        rows[others] -= np.outer(rows[others, i], row)
    return rows[:, len(rows) :]
