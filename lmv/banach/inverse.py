"""Solving with the kernel matrix of a design, in O(m) on a line."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.lapack import dgbtrf, dgbtrs, dgecon, dgetrf, dgetrs

from lmv.arrays import Array, Mask
from lmv.banach.design import Design
from lmv.kernels.line import LineGram, separable_parts
from lmv.linalg.memory import require_memory

_EPS = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Inverse:
    """K⁻¹ on the points at which the kernel does not vanish, and 0 on the others."""

    solve: Callable[[Array], Array]
    live: Mask
    """False at the pinned end of a Brownian kernel, where every function of the space is 0."""
    regular: bool
    """False if K is singular to working precision. `solve` is then a pseudo-inverse."""

    def __matmul__(self, values: Array) -> Array:
        return self.solve(values * self.live[:, None])


def invert(design: Design) -> Inverse:
    return _banded(design) if isinstance(design.gram, LineGram) else _dense(design.gram)


def _dense(gram: Array) -> Inverse:
    require_memory(
        4 * gram.size, f"Interpolation at {len(gram):,} points", "Give an alpha above 0."
    )
    live = np.asarray(gram.any(axis=1))
    matrix = gram + np.diag(~live * (np.abs(gram).max() or 1.0))
    factor, pivots, failed = dgetrf(matrix)
    if not failed and dgecon(factor, np.linalg.norm(matrix, 1))[0] > _EPS:
        return Inverse(lambda v: np.asarray(dgetrs(factor, pivots, v)[0]), live, True)
    values, vectors = eigh(matrix, overwrite_a=True)
    kept = np.abs(values) > 10 * _EPS * np.abs(values).max()
    vectors, values = vectors[:, kept], values[kept, None]
    return Inverse(lambda v: np.asarray(vectors @ (vectors.T @ v / values)), live, False)


def _banded(design: Design) -> Inverse:
    """The running sums that multiply by K become unknowns beside c, which gives a band matrix.

    A point has c, then for each part the sum over the points before it and that over those after.
    """
    parts, size = separable_parts(design.kernel, design.points), len(design.points)
    width = 1 + 2 * len(parts)
    reach = 2 * width - 1
    require_memory(
        (3 * reach + 1) * width * size,
        f"Interpolation at {size:,} points",
        "Give an alpha above 0.",
    )
    band = np.zeros((3 * reach + 1, width * size), order="F")

    def put(equation: int, unknown: int, shift: int, values: Array | float) -> None:
        """Each point's equation takes an unknown of the point `shift` places further on."""
        row = band[2 * reach + equation - unknown - shift * width, unknown::width]
        row[max(shift, 0) : size + min(shift, 0)] = values

    diagonal = np.sum([low * high for low, high, _ in parts], axis=0)
    put(0, 0, 0, np.where(diagonal == 0, 1, diagonal))
    for before, (low, high, rate) in zip(range(1, width, 2), parts, strict=True):
        decay = np.exp(-rate * np.diff(design.points[:, 0]))
        for own, shift, weight, factor in (
            (before, -1, low[:-1], high),
            (before + 1, 1, high[1:], low),
        ):
            put(0, own, 0, factor)
            put(own, own, 0, 1.0)
            put(own, own, shift, -decay)
            put(own, 0, shift, -decay * weight)
    factors, pivots, failed = dgbtrf(band, reach, reach, overwrite_ab=True)
    if failed:  # two points are closer than rounding can tell
        return _dense(design.matrix())

    def solve(values: Array) -> Array:
        result = np.empty_like(values, order="F")
        for column, target in zip(values.T, result.T, strict=True):
            right = np.zeros(width * size)
            right[::width] = column
            target[:] = dgbtrs(factors, reach, reach, right, pivots, overwrite_b=True)[0][::width]
        return result

    return Inverse(solve, diagonal != 0, True)
