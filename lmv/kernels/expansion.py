"""A function of the reproducing kernel Hilbert space: f = Σ K(·, x_j) a_j, as in (2.18)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.kernels.localised import Cells, LocalisedKernel
from lmv.linalg.matrices import as_scalars


@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """A kernel, the cells at which it is centred, and a coefficient for each."""

    kernel: LocalisedKernel
    centres: Cells
    coef: Array

    def __call__(self, x: Any) -> Array:
        """The value at each of these cells. Plain points have every output, point after point."""
        cells = self.kernel.cells(x)
        wanted, coef = cells.table(1) > 0, self.centres.table(self.coef)
        values = self.kernel.apply(cells.points, wanted, self.centres.points, coef)
        return values[cells.rows, cells.outputs]

    def section(self, x: Any, h: Any) -> "KernelExpansion":
        """K(·, x) h, the function of this space for which ⟨f, K(·, x) h⟩ = ⟨f(x), h⟩."""
        cells, coef = self.kernel.cells(x), as_scalars("h", h).ravel()
        if np.iscomplexobj(coef) and not np.iscomplexobj(self.coef):
            raise InputError("h is complex, and this space is real. Give real numbers.")
        if len(coef) != len(cells):
            raise InputError(f"h has {len(coef)} values. Give {len(cells)}, one for each cell.")
        return KernelExpansion(self.kernel, cells, coef.astype(self.coef.dtype))

    def inner(self, other: "KernelExpansion") -> Any:
        """The inner product (2.6) with another function of the same space. It conjugates that."""
        if other.kernel is not self.kernel:
            raise InputError("These functions have different kernels. Make one with `section`.")
        return np.vdot(other(self.centres), self.coef).item()

    def norm(self) -> float:
        """‖f‖ = √(aᵀK a)."""
        return float(np.sqrt(max(0.0, self.inner(self).real)))
