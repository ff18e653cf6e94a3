"""The spaces B and B^# of a kernel, their norms (5) and (7), and the bilinear form (9)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array
from lmv.banach.real import RealSpace
from lmv.banach.supremum import Landscape, Supremum
from lmv.errors import InputError, within
from lmv.kernels import Kernel, PerOutput, as_points
from lmv.kernels.operators import as_any_kernel
from lmv.linalg.matrices import as_invertible, as_scalars
from lmv.linalg.norms import as_exponent, conjugate_exponent, row_norms
from lmv.linalg.pairs import paired, real_form, unpaired
from lmv.linalg.points import merged


class BanachSpace:
    """B holds the functions Σ K(·, x_i) c_i, and B^# the functions Σ K(x_i, ·)ᵀ c_i.

    K is operator-valued, or a scalar kernel times the coupling A. The transpose keeps the
    reproducing property (12) where A is not symmetric.
    """

    def __init__(self, kernel: Any, p: Any = 2, coupling: ArrayLike | None = None) -> None:
        self.kernel = as_any_kernel(kernel)
        self.p = as_exponent(p)
        self.q = conjugate_exponent(self.p)
        self.coupling = None if coupling is None else as_invertible(coupling)
        if coupling is not None and not isinstance(self.kernel, Kernel):
            raise InputError("coupling: it goes with a scalar kernel. Put it inside this kernel.")

    def function(self, centres: ArrayLike, coef: ArrayLike) -> "Function":
        """An element of B, from a row of `coef` for each centre."""
        return Function(self, *self._terms(centres, coef))

    def sharp_function(self, centres: ArrayLike, coef: ArrayLike) -> "SharpFunction":
        """An element of B^#, from a row of `coef` for each centre."""
        return SharpFunction(self, *self._terms(centres, coef))

    def bilinear(self, f: "Function", g: "SharpFunction") -> Any:
        """(f, g) of (9), which conjugates neither. It is at most the product of their norms."""
        right_types = isinstance(f, Function) and isinstance(g, SharpFunction)
        if not (right_types and f.space is g.space is self and f.coef.shape[1] == g.coef.shape[1]):
            raise InputError(
                "The form takes a `function` and then a `sharp_function`, both made by this "
                "space and with the same number of outputs."
            )
        return np.sum(f.coef * g(f.centres)).item()

    def is_complex(self, points: Array) -> bool:
        if isinstance(self.kernel, Kernel):
            return self.coupling is not None and np.iscomplexobj(self.coupling)
        return self.kernel.is_complex(points)

    def real(self, outputs: int, is_complex: bool) -> RealSpace:
        """This space as the solvers see it, with each complex output as two real ones."""
        kernel = self.kernel
        coupling = self.coupling
        p = 2 if is_complex and outputs == 1 else self.p  # one entry's norm is its modulus
        if isinstance(kernel, Kernel):
            coupling = real_form(coupling) if is_complex and coupling is not None else coupling
            return RealSpace([kernel], p, coupling, is_complex)
        with within("kernel"):
            block = kernel.localised(outputs)
        if isinstance(kernel, PerOutput) and kernel.coupling is None:
            scalars = [scalar for scalar in kernel.kernels for _ in range(1 + is_complex)]
            return RealSpace(scalars, p, None, is_complex)
        return RealSpace([], p, None, is_complex, block.on_pairs() if is_complex else block)

    def _terms(self, centres: ArrayLike, coef: ArrayLike) -> tuple[Array, Array]:
        """The centres and coefficients of an expansion, checked and with a row for each term."""
        points = as_points(centres)
        rows = as_scalars("coef", coef)
        rows = rows if rows.ndim > 1 else rows.reshape(-1, 1)
        outputs = rows.shape[1] if self.coupling is None else len(self.coupling)
        if rows.shape != (len(points), outputs):
            raise InputError(
                f"coef has the shape {rows.shape}. Give a row for each of the {len(points)} "
                f"centres, and a column for each of the {outputs} outputs."
            )
        return points, rows.astype(complex) if self.is_complex(points) else rows


@dataclass(frozen=True, eq=False)
class _Expansion:
    """A finite sum of kernel terms, which is what the elements of B and of B^# both are."""

    space: BanachSpace
    centres: Array
    coef: Array

    @cached_property
    def _real(self) -> RealSpace:
        return self.space.real(self.coef.shape[1], np.iscomplexobj(self.coef))

    def _points(self, x: ArrayLike) -> Array:
        """The points as rows, checked against the centres and the kernel."""
        points = as_points(x)
        if points.shape[1] != self.centres.shape[1]:
            raise InputError(
                f"Points with {points.shape[1]} and with {self.centres.shape[1]} coordinates "
                "cannot be compared. Give each point as a row."
            )
        for kernel in self._real.scalars:
            kernel(points[:1], self.centres[:1])  # this raises if the kernel's values are complex
        return points


class Function(_Expansion):
    """An element of B. Calling it gives a row of outputs for each point."""

    def __call__(self, x: ArrayLike) -> Array:
        if not self._real.paired:
            return self._real.values(self._points(x), self.centres, self.coef)
        return unpaired(self._real.values(self._points(x), self.centres, paired(self.coef)))

    def norm(self) -> float:
        """Σ ‖c_i‖_p of (5), over the distinct centres."""
        return float(row_norms(merged(self.centres, self.coef)[1], self.space.p).sum())


class SharpFunction(_Expansion):
    """An element of B^#. Calling it gives a row of outputs for each point."""

    @property
    def _vectors(self) -> Array:
        """The coefficients as real rows, conjugated because a real form's transpose conjugates."""
        return paired(self.coef.conj()) if self._real.paired else self.coef

    def __call__(self, x: ArrayLike) -> Array:
        values = self._real.adjoint(self._points(x), self.centres, self._vectors)
        return unpaired(values).conj() if self._real.paired else values

    def norm(self) -> Supremum:
        """The supremum (7) of ‖g(x)‖_q over the kernel's domain."""
        return Landscape(self._real, self.centres, self._vectors).supremum()
