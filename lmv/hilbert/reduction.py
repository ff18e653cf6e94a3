"""The label-space problem, which is all that a solver sees.

With T = (γ_A I + γ_I M K)⁻¹ Eᵀ and G = E K T, the coefficients are a = T β, the loss sees
z = G β, and the two regularisers add up to βᵀG β. Vectors have their L label components on the
last axis, point after point; leading axes hold starts.
"""

from typing import Any

import numpy as np

from lmv.arrays import Array, Mask
from lmv.linalg.grams import Gram, Inverse


class Reduction:
    """G = `gram` / `divisor`, with the way back to the coefficients. It knows no label or loss.

    A subclass gives `lift`, and E as `picks`. Without them, the coefficients are β itself.
    """

    def __init__(self, gram: Gram, divisor: float = 1.0, picks: Any = None) -> None:
        self.gram, self.divisor, self.size = gram, divisor, gram.size
        self._picks = picks
        self._kept: tuple[float | Array, Inverse] | None = None

    def lift(self, beta: Array) -> Array:
        """The coefficients a for one β, in the shape that the reduction's builder documents."""
        return beta

    def residual(self, mismatch: Array) -> Array:
        """‖H‖ = ‖Eᵀ mismatch‖ / γ_A, where mismatch = β + ∇V / (2 l)."""
        spread = mismatch if self._picks is None else mismatch @ self._picks
        return np.asarray(np.linalg.norm(spread, axis=-1) / self.divisor)

    def apply(self, beta: Array) -> Array:
        """G β."""
        return self.gram.apply(beta) / self.divisor

    def solve(self, shift: float | Array, rhs: Array) -> Array:
        """(G + diag(shift))⁻¹ rhs, for one positive shift or one for each component.

        The factors for the last shift are kept, so repeating it is cheap.
        """
        return self.divisor * self.inverse(shift).apply(rhs)

    def diagonal(self) -> Array:
        return self.gram.diagonal() / self.divisor

    def matrix(self) -> Array:
        """G itself, for the solvers that need its entries."""
        matrix = self.gram.entries()
        return matrix if self.divisor == 1 else matrix / self.divisor

    def keep(self, kept: Mask) -> "Reduction":
        """G on only these components."""
        return Reduction(self.gram.part(np.flatnonzero(kept)), self.divisor)

    def inverse(self, shift: float | Array) -> Inverse:
        """The factors of `divisor` · (G + diag(shift)). A left-out residual ignores that scale."""
        if self._kept is None or np.any(self._kept[0] != shift):
            self._kept = None  # the old factors go before the new ones come
            scaled = self.divisor * shift
            inverse = self.gram.inverse(scaled if np.ndim(shift) else float(scaled))
            self._kept = np.copy(shift), inverse
        return self._kept[1]
