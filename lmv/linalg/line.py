"""K for sorted points on a line, where products and solves take O(m)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgbtrf, dgbtrs, dpttrs

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.linalg.memory import require_memory
from lmv.linalg.points import LinePart, PointGram, PointInverse


class LineForm(NamedTuple):
    """One term of a kernel: the parts that it is the sum of, and its product with columns."""

    parts: list[LinePart]
    multiply: Callable[[Array], Array]


def semiseparable(low: Array, high: Array) -> LineForm:
    """low(min(x, y)) · high(max(x, y)), from both functions' values at the points."""

    def multiply(v: Array) -> Array:
        total = high[:, None] * np.cumsum(low[:, None] * v, axis=0)
        total[:-1] += low[:-1, None] * np.cumsum((high[:, None] * v)[:0:-1], axis=0)[::-1]
        return np.asarray(total)

    return LineForm([LinePart(low, high, 0.0)], multiply)


def tent(u: Array, weight: float) -> LineForm:
    """weight · (1 − |x − y|). A product's slope after a point is Σ v − 2 Σ v up to that point."""

    def multiply(v: Array) -> Array:
        sums = np.cumsum(v, axis=0)
        total = np.empty_like(sums)
        total[0] = (1 - (u - u[0])) @ v
        total[1:] = np.diff(u)[:, None] * (sums[-1] - 2 * sums[:-1])
        return weight * np.cumsum(total, axis=0, out=total)

    ones = np.ones(len(u))
    weights = np.full(len(u), weight)
    return LineForm([LinePart(u, weights, 0.0), LinePart(ones, weight * (1 - u), 0.0)], multiply)


def decaying(x: Array, rate: float, weight: float) -> LineForm:
    """weight · exp(−rate · |x − y|).

    That is L⁻ᵀ diag(1 − ρ²) L⁻¹, where L is bidiagonal with −ρ = −exp(−step) below its 1s. LAPACK
    runs both recurrences, and no factor in them exceeds 1, whatever the rate.
    """
    ones = np.ones(len(x))
    weights = np.full(len(x), weight)
    if len(x) < 2:  # too few for SciPy's wrapper
        return semiseparable(ones, weights)
    steps = rate * np.diff(x)
    with np.errstate(divide="ignore", over="ignore"):
        pivots = 1 / (weight * np.append(-np.expm1(-2 * steps), 1.0))
    below = -np.exp(-steps)
    return LineForm([LinePart(ones, weights, rate)], lambda v: dpttrs(pivots, below, v)[0])


class LineGram(PointGram):
    """K as a sum of forms. Points may repeat, and columns are fastest in Fortran order."""

    def __init__(
        self, kernel: Callable[[Array, Array], Array], points: Array, forms: Sequence[LineForm]
    ) -> None:
        super().__init__(kernel, points)
        if (np.diff(points[:, 0]) < 0).any():
            raise InputError("A product in O(m) needs sorted points. Use the kernel's matrix.")
        self._forms = forms
        self.parts = [part for form in forms for part in form.parts]
        self._width = 1 + 2 * len(self.parts)  # unknowns for each point, in `inverse`
        self._bandwidth = 2 * self._width - 1
        self.floats = 0
        self.inverse_floats = (3 * self._bandwidth + 1) * self._width * len(points)

    def __matmul__(self, values: Array) -> Array:
        columns = values[:, None] if values.ndim == 1 else values
        total = self._forms[0].multiply(columns)
        for form in self._forms[1:]:
            total += form.multiply(columns)
        return total.reshape(values.shape)

    def rows(self, index: Indices) -> Array:
        return self.kernel(self.points[index], self.points)

    def expand(self, index: Indices, coef: Array) -> Array:
        full = np.zeros((len(self.points), coef.shape[1]), order="F")
        full[index] = coef
        return self @ full

    def correlate(self, index: Indices | slice, values: Array) -> Array:
        return (self @ values)[index]

    def inverse(self) -> PointInverse:
        """The running sums that multiply by K become unknowns beside c, which gives a band matrix.

        A point has c, then for each part the sum over the points before it and that over the rest.
        """
        size = len(self.points)
        width = self._width
        bandwidth = self._bandwidth
        band = np.zeros((3 * bandwidth + 1, width * size), order="F")

        def put(equation: int, unknown: int, shift: int, values: Array | float) -> None:
            """Each point's equation takes an unknown of the point `shift` places further on."""
            row = band[2 * bandwidth + equation - unknown - shift * width, unknown::width]
            row[max(shift, 0) : size + min(shift, 0)] = values

        def put_running_sum(
            unknown: int, shift: int, decay: Array, weight: Array, factor: Array
        ) -> None:
            """The sum enters K c times `factor`, and follows from the neighbour's sum and c."""
            put(0, unknown, 0, factor)
            put(unknown, unknown, 0, 1.0)
            put(unknown, unknown, shift, -decay)
            put(unknown, 0, shift, -decay * weight)

        diagonal = np.sum([low * high for low, high, _ in self.parts], axis=0)
        put(0, 0, 0, np.where(diagonal == 0, 1, diagonal))
        for before, (low, high, rate) in zip(range(1, width, 2), self.parts, strict=True):
            decay = np.exp(-rate * np.diff(self.points[:, 0]))
            after = before + 1
            put_running_sum(before, -1, decay, low[:-1], high)
            put_running_sum(after, 1, decay, high[1:], low)
        factors, pivots, failed = dgbtrf(band, bandwidth, bandwidth, overwrite_ab=True)
        if failed:  # two points are closer than rounding can tell, which no estimate foresees
            dense = PointGram(self.kernel, self.points)
            what = f"Interpolation at {size:,} points"
            require_memory(dense.inverse_floats, what, "Give an alpha above 0.")
            return dense.inverse()

        def solve(values: Array) -> Array:
            result = np.empty_like(values, order="F")
            for column, target in zip(values.T, result.T, strict=True):
                right = np.zeros(width * size)
                right[::width] = column
                solved, _ = dgbtrs(factors, bandwidth, bandwidth, right, pivots, overwrite_b=True)
                target[:] = solved[::width]
            return result

        return PointInverse(solve, diagonal != 0, True)
