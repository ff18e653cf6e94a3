"""The spaces B and B^# of a kernel k A, their norms (5) and (7), and the bilinear form (9)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array
from lmv.banach.design import distinct
from lmv.banach.norms import as_exponent, conjugate_exponent, row_norms
from lmv.banach.supremum import Supremum, supremum
from lmv.errors import InputError
from lmv.kernels import as_kernel, as_points
from lmv.kernels.products import product


def as_invertible(coupling: Any) -> Array:
    """An invertible square matrix."""
    try:
        matrix = np.array(coupling, dtype=np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    square = matrix.ndim == 2 and 0 < len(matrix) == matrix.shape[1]
    if not square or not np.isfinite(matrix).all():
        raise InputError("This is no square matrix of finite numbers. Give a row for each output.")
    if np.linalg.matrix_rank(matrix) < len(matrix):
        raise InputError(
            "The matrix is singular, and (A1) needs an invertible one. "
            "Add to its diagonal, or drop an output that the others determine."
        )
    return matrix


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
        order, firsts = distinct(self.centres)
        return self.space.penalty(np.add.reduceat(self.coef[order], firsts, axis=0))


class SharpFunction(_Expansion):
    """An element of B^#. Calling it gives a row of outputs for each point."""

    def __call__(self, x: ArrayLike) -> Array:
        return self._sum(x, self.space.unmix(self.coef))

    def norm(self) -> Supremum:
        """The supremum (7) of ‖g(x)‖_q over the kernel's domain."""
        return supremum(self.space.kernel, self.centres, self.space.unmix(self.coef), self.space.q)
