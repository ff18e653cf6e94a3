"""The spaces B and B^# of a kernel k A, their norms (5) and (7), and the bilinear form (9)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.kernels import as_kernel, as_points
from lmv.kernels.base import Kernel, is_one_exponential, is_piecewise_linear
from lmv.kernels.products import product
from lmv.linalg.matrices import as_invertible
from lmv.linalg.norms import as_exponent, conjugate_exponent, row_norms
from lmv.linalg.points import sorted_rows

_DRAWS = 256
_CLIMBERS, _TRIALS, _ROUNDS = 8, 8, 12


class BanachSpace:
    """B holds the functions Σ k(·, x_i) A c_i, and B^# the functions Σ k(·, x_i) Aᵀ c_i.

    The transpose keeps the reproducing property (12) where A is not symmetric.
    """

    def __init__(self, kernel: Any, p: Any = 2, coupling: ArrayLike | None = None) -> None:
        self.kernel = as_kernel(kernel)
        self.p = as_exponent(p)
        self.q = conjugate_exponent(self.p)
        self.coupling = None if coupling is None else as_invertible(coupling)

    def function(self, centres: ArrayLike, coef: ArrayLike) -> "Function":
        """An element of B, from a row of `coef` for each centre."""
        return Function(self, *self._terms(centres, coef))

    def sharp_function(self, centres: ArrayLike, coef: ArrayLike) -> "SharpFunction":
        """An element of B^#, from a row of `coef` for each centre."""
        return SharpFunction(self, *self._terms(centres, coef))

    def bilinear(self, f: "Function", g: "SharpFunction") -> float:
        """(f, g) of (9), which is at most f.norm() times the norm of g."""
        kinds = isinstance(f, Function) and isinstance(g, SharpFunction)
        if not (kinds and f.space is g.space is self and f.coef.shape[1] == g.coef.shape[1]):
            raise InputError(
                "The form takes a `function` and then a `sharp_function`, both made by this "
                "space and with the same number of outputs."
            )
        return float(np.vdot(f.coef, g(f.centres)))

    def matrix(self, outputs: int) -> Array:
        """A itself."""
        return np.eye(outputs) if self.coupling is None else self.coupling

    def mix(self, coef: Array) -> Array:
        """A c for each row c."""
        return coef if self.coupling is None else coef @ self.coupling.T

    def unmix(self, values: Array) -> Array:
        """Aᵀ v for each row v."""
        return values if self.coupling is None else values @ self.coupling

    def penalty(self, coef: Array) -> float:
        """Σ ‖c_i‖_p."""
        return float(row_norms(coef, self.p).sum())

    def _terms(self, centres: ArrayLike, coef: ArrayLike) -> tuple[Array, Array]:
        points, rows = as_points(centres), as_points(coef)
        outputs = rows.shape[1] if self.coupling is None else len(self.coupling)
        if rows.shape != (len(points), outputs):
            raise InputError(
                f"coef has the shape {rows.shape}. Give a row for each of the {len(points)} "
                f"centres, and a column for each of the {outputs} outputs."
            )
        return points, rows


@dataclass(frozen=True, eq=False)
class _Expansion:
    space: BanachSpace
    centres: Array
    coef: Array

    def _sum(self, x: ArrayLike, vectors: Array) -> Array:
        points = as_points(x)
        self.space.kernel(points[:1], self.centres[:1])  # refuses points of another dimension
        return product(self.space.kernel, points, self.centres, vectors)


class Function(_Expansion):
    """An element of B. Calling it gives a row of outputs for each point."""

    def __call__(self, x: ArrayLike) -> Array:
        return self._sum(x, self.space.mix(self.coef))

    def norm(self) -> float:
        """Σ ‖c_i‖_p of (5), over the distinct centres."""
        order, firsts = sorted_rows(self.centres)
        return self.space.penalty(np.add.reduceat(self.coef[order], firsts, axis=0))


class SharpFunction(_Expansion):
    """An element of B^#. Calling it gives a row of outputs for each point."""

    def __call__(self, x: ArrayLike) -> Array:
        return self._sum(x, self.space.unmix(self.coef))

    def norm(self) -> "Supremum":
        """The supremum (7) of ‖g(x)‖_q over the kernel's domain."""
        return supremum(self.space.kernel, self.centres, self.space.unmix(self.coef), self.space.q)


@dataclass(frozen=True, eq=False)
class Supremum:
    value: float
    at: Array
    """A point at which `value` is taken."""
    exact: bool
    """If false, `value` is the largest of a sample, and the supremum may be larger."""


def supremum(kernel: Kernel, centres: Array, vectors: Array, q: float) -> Supremum:
    """sup over x of ‖Σ k(x, x_i) v_i‖_q."""

    def heights(x: Array) -> Array:
        return row_norms(product(kernel, x, centres, vectors), q)

    ends = np.reshape(kernel.interval or (), (-1, centres.shape[1]))
    points = np.concatenate([centres, ends])
    if not len(centres):
        return Supremum(0.0, points[0] if len(points) else np.zeros(centres.shape[1]), True)
    # On a line, piecewise-linear terms make the norm convex between centres. With exponentials of
    # one scale, a value combines those at the nearest centres, with positive weights that add up
    # to at most 1. Either way the norm is largest at a centre or at an end of the domain.
    exact = centres.shape[1] == 1 and (is_piecewise_linear(kernel) or is_one_exponential(kernel))
    points, values = (points, heights(points)) if exact else _search(heights, points)
    return Supremum(float(values.max()), points[values.argmax()], exact)


def _search(heights: Callable[[Array], Array], points: Array) -> tuple[Array, Array]:
    """Draws points in the box around these, then climbs from the best in shrinking steps."""
    rng = np.random.default_rng(0)
    low, high = points.min(axis=0), points.max(axis=0)
    drawn = rng.uniform(low, high, (_DRAWS, len(low)))
    points = np.concatenate([points, np.clip(drawn, low, high)])
    values = heights(points)
    best = np.argsort(-values)[:_CLIMBERS]
    points, values = points[best], values[best]
    for shrink in 0.1 * 0.6 ** np.arange(_ROUNDS):
        moves = shrink * (high - low) * rng.normal(size=(_TRIALS, *points.shape))
        moves[0] = 0
        trials = np.clip(points + moves, low, high)
        found = heights(trials.reshape(-1, len(low))).reshape(_TRIALS, -1)
        points, values = trials[found.argmax(axis=0), np.arange(len(points))], found.max(axis=0)
    return points, values
