"""Products with a Gram matrix in O(m), for points on a line.

This covers the exponential, Brownian and Wendland kernels and their positive sums.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpttrs

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.kernels.base import Kernel
from lmv.kernels.interval import Brownian, Wendland
from lmv.kernels.radial import Exponential

Multiply = Callable[[Array], Array]


def on_line(kernel: Kernel, points: Array) -> bool:
    """Whether this kernel has O(m) products on these points, which are given as rows."""
    # A subclass may have a formula of its own, so only the types themselves count.
    known = (Exponential, Brownian, Wendland)
    return points.shape[1] == 1 and all(type(term) in known for _, term in kernel.terms())


class LineGram:
    """K on points in rising order, as an operator: `gram @ v`, for a vector or columns.

    Points may repeat. Columns are fastest in Fortran order.
    """

    def __init__(self, kernel: Kernel, points: Array) -> None:
        if not on_line(kernel, points) or (np.diff(points[:, 0]) < 0).any():
            raise InputError(
                "A product in O(m) needs sorted points of one coordinate, and exponential, "
                "Brownian or Wendland terms. Use the kernel's matrix."
            )
        self._terms = [_multiplier(weight, term, points) for weight, term in kernel.terms()]

    def __matmul__(self, values: Array) -> Array:
        columns = values[:, None] if values.ndim == 1 else values
        total = self._terms[0](columns)
        for term in self._terms[1:]:
            total += term(columns)
        return total.reshape(values.shape)


def line_product(kernel: Kernel, x: Array, centres: Array, coef: Array) -> Array:
    """k(x, centres) @ coef without the matrix. Points and centres may be in any order."""
    points = np.concatenate([x, centres])
    order = np.argsort(points[:, 0], kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    spread = np.zeros((len(points), *coef.shape[1:]), order="F")
    spread[place[len(x) :]] = coef
    return (LineGram(kernel, points[order]) @ spread)[place[: len(x)]]


def separable_parts(kernel: Kernel, points: Array) -> list[tuple[Array, Array, float]]:
    """The kernel as a sum of parts low(x) · high(y) · exp(−rate · (y − x)), for x ≤ y.

    Each part is given as `low` and `high` at these points, and the rate.
    """
    ones = np.ones(len(points))
    parts = []
    for weight, term in kernel.terms():
        if isinstance(term, Brownian):
            u = term.unit(points)
            parts += [(u, weight * (1 - term.t * u), 0.0)]
        elif isinstance(term, Wendland):
            u = term.unit(points)
            parts += [(u, weight * ones, 0.0), (ones, weight * (1 - u), 0.0)]
        else:
            parts += [(ones, weight * ones, _rate(term))]
    return parts


def _rate(term: Kernel) -> float:
    assert isinstance(term, Exponential)
    term([0.0])  # refuses a scale that is still "median"
    return 1 / float(term.scale)


def _multiplier(weight: float, term: Kernel, points: Array) -> Multiply:
    if len(points) < 2:
        matrix = weight * term.matrix(points, points)
        return lambda v: matrix @ v
    if isinstance(term, Brownian):
        u = term.unit(points)[:, None]
        high = weight * (1 - term.t * u)
        return lambda v: _separable(u, high, v)
    if isinstance(term, Wendland):
        u = term.unit(points)[:, None]
        return lambda v: weight * _tent(u, v)
    return _decaying(weight, _rate(term) * np.diff(points[:, 0]))


def _decaying(weight: float, steps: Array) -> Multiply:
    """exp(−r) is L⁻ᵀ diag(1 − ρ²) L⁻¹, where L is bidiagonal with −ρ = −exp(−step) below its 1s.

    LAPACK runs both recurrences, and no factor in them exceeds 1, whatever the scale.
    """
    with np.errstate(divide="ignore", over="ignore"):
        pivots = 1 / (weight * np.append(-np.expm1(-2 * steps), 1.0))
    below = -np.exp(-steps)
    return lambda v: np.asarray(dpttrs(pivots, below, v)[0])


def _separable(low: Array, high: Array, v: Array) -> Array:
    """The product with the matrix of low(min(x, y)) · high(max(x, y))."""
    total = high * np.cumsum(low * v, axis=0)
    total[:-1] += low[:-1] * np.cumsum((high * v)[:0:-1], axis=0)[::-1]
    return np.asarray(total)


def _tent(u: Array, v: Array) -> Array:
    """The product with 1 − |x − y|, whose slope after a point is Σ v − 2 Σ v up to that point."""
    sums = np.cumsum(v, axis=0)
    total = np.empty_like(sums)
    total[0] = (1 - (u - u[0]))[:, 0] @ v
    total[1:] = np.diff(u, axis=0) * (sums[-1] - 2 * sums[:-1])
    return np.cumsum(total, axis=0, out=total)
