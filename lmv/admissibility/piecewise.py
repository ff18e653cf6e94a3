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
from lmv.admissibility.norms import stretch
from lmv.admissibility.verdict import LebesgueCheck, proved, searched, unknown, worst
from lmv.arrays import EPS, Array
from lmv.linalg.norms import row_norms

MAX_OUTPUTS = 12
"""With more outputs the fractions grow too long."""

Exact = NDArray[np.object_]


def exact_constant(kernel: BlockKernel, points: Array, box: Box, p: float) -> LebesgueCheck:
    """Λ, from one pass over the points. Each float counts as the fraction that it is."""
    outer, ends = np.unique([points.min(), points.max()]), np.stack([box.low, box.high])
    weights = _solve(_rows(kernel, np.append(outer, ends), len(outer)))
    if weights is None:
        return unknown(points[0], "K is singular: an output's kernel vanishes at a point.")
    n = kernel.outputs
    stacks = weights.reshape(len(outer), n, 2, n).transpose(2, 0, 1, 3)
    checks = [_judge(blocks, end, outer[:1], p) for blocks, end in zip(stacks, ends, strict=True)]
    return worst(checks)


def _judge(blocks: Exact, end: Array, point: Array, p: float) -> LebesgueCheck:
    """The verdict from the weights at one end of the domain."""
    sizes = np.abs(blocks)
    exact = p == 1 or blocks.shape[-1] == 1
    # By Riesz–Thorin no p-norm of a block exceeds both its 1-norm and its ∞-norm.
    columns, rows = sizes.sum(axis=1), sizes.sum(axis=2)
    upper = columns.sum(axis=0).max() if exact else np.hstack([columns, rows]).max(axis=1).sum()
    if upper <= 1:
        return proved(point, "The kernel is piecewise linear, and Λ = 1 in exact arithmetic.")
    if exact:
        reason = "In exact arithmetic the Lebesgue function exceeds 1 at an end of the domain."
        return LebesgueCheck(float(upper), float(upper), end, "not_admissible", reason)
    rounded = blocks.astype(np.float64)
    direction = stretch(rounded[None], p)[0][0]
    error = 8 * EPS * rounded.size * float(upper)
    return searched(
        row_norms(rounded @ direction, p).sum() - error, float(upper) + error, end, point
    )


def _fractions(values: Array) -> Exact:
    return np.asarray(np.frompyfunc(Fraction, 1, 1)(values))


def _rows(kernel: BlockKernel, x: Array, count: int) -> Exact:
    """The block matrix of k(x_i, x_j), for the first `count` points x_i."""
    parts, exact, below = [], _fractions(x), x[:count, None] <= x
    for scalar, coupling in kernel.terms:
        for weight, term in scalar.terms():
            assert term.interval
            assert term.linear_pieces
            low, high, a, b, c, d = map(Fraction, (*term.interval, *term.linear_pieces))
            shares = (exact - low) / (high - low)
            own = shares[:count, None]
            u, v = np.where(below, own, shares), np.where(below, shares, own)
            values = a + b * u + (c + d * u) * v
            parts.append(np.kron(values, Fraction(weight) * _fractions(coupling)))
    return np.asarray(sum(parts[1:], parts[0]))


def _solve(rows: Exact) -> Exact | None:
    """K⁻¹B from [K B], which it overwrites; None if the semidefinite K is singular."""
    for i, row in enumerate(rows):
        if not row[i]:
            return None
        row /= row[i]
        others = np.arange(len(rows)) != i
        rows[others] -= np.outer(rows[others, i], row)
    return rows[:, len(rows) :]
