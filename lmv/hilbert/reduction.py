"""The label-space problem, which is all that a solver sees: G, and the objective on it.

With T = (γ_A I + γ_I M K)⁻¹ Eᵀ and G = E K T, the coefficients are a = T β, the loss sees
z = G β, and the two regularisers add up to βᵀG β. Vectors have their L label components on the
last axis, point after point; leading axes hold starts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from lmv.arrays import EPS, Array, Indices, Mask, Rows
from lmv.hilbert.labels import Group, Labels
from lmv.linalg.grams import Gram, Inverse
from lmv.solution import Status

TOLERANCE = 1e-10
"""A point is stationary where H is this small, relative to the terms that add up to it."""

_EIGENVALUES = 1500  # label components up to which G's largest eigenvalue is worth computing


class Reduction:
    """G = `gram` / `divisor`, with the way back to the coefficients. It knows no label or loss.

    A subclass gives `lift`, and E as `picks`. Without them, the coefficients are β itself.
    """

    def __init__(self, gram: Gram, divisor: float = 1.0, picks: Any = None) -> None:
        self.gram = gram
        self.divisor = divisor
        self.size = gram.size
        self._picks = picks
        self._last_inverse: tuple[float | bytes, Inverse] | None = None

    def lift(self, beta: Array) -> Array:
        """The coefficients a for one β, in the shape that the reduction's builder documents."""
        return beta

    def residual(self, half_gradient: Array) -> Array:
        """‖H‖ = ‖Eᵀ g‖ / γ_A, for the half gradient g = β + ∇V / (2 l)."""
        scaled_h = half_gradient if self._picks is None else half_gradient @ self._picks
        return np.asarray(np.linalg.norm(scaled_h, axis=-1) / self.divisor)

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

    @cached_property
    def matrix(self) -> Array:
        """G itself, for the solvers that need its entries."""
        matrix = self.gram.entries()
        return matrix if self.divisor == 1 else matrix / self.divisor

    def keep(self, kept: Mask) -> "Reduction":
        """The reduction with G restricted to these components."""
        return Reduction(self.gram.part(np.flatnonzero(kept)), self.divisor)

    def inverse(self, shift: float | Array) -> Inverse:
        """The factors of `divisor` · (G + diag(shift)). A left-out residual ignores that scale."""
        key = shift.tobytes() if isinstance(shift, np.ndarray) else shift
        if self._last_inverse is None or self._last_inverse[0] != key:
            self._last_inverse = None  # free the old factors before the new ones are allocated
            scaled = self.divisor * shift
            self._last_inverse = key, self.gram.inverse(scaled if np.ndim(shift) else float(scaled))
        return self._last_inverse[1]


@dataclass(eq=False)
class Iterates(Rows):
    """A batch of points in label space, with a row for each start."""

    beta: Array
    z: Array
    value: Array
    half_gradient: Array
    """β + ∇V / (2 l), which is half the objective's gradient in z."""


@dataclass(eq=False)
class Endpoints(Rows):
    """Where each start of a batch ended, and how."""

    points: Iterates
    status: Indices
    iterations: Indices

    @classmethod
    def of(cls, points: Iterates, status: Status = Status.MAX_ITERATIONS, steps: int = 0) -> Self:
        return cls(points, np.full(len(points.z), int(status)), np.full(len(points.z), steps))


class Objective:
    """I = (1/l) Σ V_j(y_j, z_j) + βᵀG β, with z = G β."""

    def __init__(self, reduction: Reduction, labels: Labels) -> None:
        self.reduction = reduction
        self.labels = labels
        self.root_diagonal: Array = np.sqrt(np.maximum(reduction.diagonal(), 0))
        self.trace = float(self.root_diagonal @ self.root_diagonal)

    def at(self, beta: Array, offset: Array | float = 0.0) -> Iterates:
        """The points at these β. The losses see z + offset."""
        z = self.reduction.apply(beta)
        return Iterates(beta, z, self.value(beta, z, offset), self.half_gradient(beta, z, offset))

    def value(self, beta: Array, z: Array, offset: Array | float = 0.0) -> Array:
        return np.asarray(self.labels.mean(z + offset) + np.vecdot(beta, z))

    def half_gradient(self, beta: Array, z: Array, offset: Array | float = 0.0) -> Array:
        return beta + self.labels.gradient(z + offset) / (2 * self.labels.count)

    def weighted_norm(self, beta: Array) -> Array:
        """Σ √G_jj |β_j|. Times √G_ii, it bounds the sum of the absolute terms of z_i = (G β)_i."""
        return np.abs(beta) @ self.root_diagonal

    def rounding_error(self, points: Iterates) -> Array:
        """An estimate of the rounding error in the objective's values."""
        norms = self.weighted_norm(points.beta)
        return np.asarray(EPS * (16 * np.abs(points.value) + 2 * norms**2))

    def stationary(self, points: Iterates) -> Mask:
        """Whether each gradient is within the tolerance, or within the error from rounding z."""
        beta = points.beta
        half_gradient = points.half_gradient
        noise = 4 * EPS * self.trace**0.5 / self.shift * self.weighted_norm(beta)
        allowed = 2 * TOLERANCE * np.sqrt(np.vecdot(beta, beta)) + noise
        return np.asarray(np.sqrt(np.vecdot(half_gradient, half_gradient)) <= allowed)

    @cached_property
    def curvature(self) -> float:
        """An upper bound on ∇²V, which is infinite if a loss declares none."""
        bounds = (g.loss.curvature(g.y, g.y - np.inf, g.y + np.inf) for g in self.labels.groups)
        return max(float(np.max(bound)) for bound in bounds)

    @cached_property
    def concavity_ratio(self) -> float:
        """An upper bound on κ λ_max(G) / (2 l), where −∇²V ≤ κ. Below 1, I is convex."""
        labels = self.labels
        root_diagonal = self.root_diagonal
        largest = self.trace  # an upper bound on λ_max(G)
        weight = max(group.loss.concavity(group.y) for group in labels.groups) / (2 * labels.count)
        if weight in (0, np.inf):
            return weight
        # λ_max lies between the largest diagonal entry and the trace, which may settle the matter.
        undecided = weight * root_diagonal.max() ** 2 < 1 <= weight * largest
        if undecided and labels.size <= _EIGENVALUES:
            # One step of the power method often shows that the eigenvalue is too large to matter.
            image = self.reduction.apply(root_diagonal)
            if weight**2 * (image @ image) < largest:
                largest = float(np.linalg.eigvalsh(self.reduction.matrix)[-1])
        return weight * largest * (1 + 1e-12)

    @property
    def convex(self) -> bool:
        return self.concavity_ratio < 1

    @cached_property
    def shift(self) -> float:
        """2 l / c for the losses' largest curvature c. G + shift I preconditions every step."""
        largest = self.curvature
        if np.isinf(largest):
            largest = max(map(_guess_curvature, self.labels.groups))
        return 2 * self.labels.count / (largest or 1.0)

    def precondition(self, gradient: Array) -> tuple[Array, Array]:
        """The steps in β and z that solve (G⁻¹ + I / shift) dz = gradient, by one solve."""
        step = self.shift * self.reduction.solve(self.shift, gradient)
        return step, self.shift * (gradient - step)


def _guess_curvature(group: Group) -> float:
    """The steepest of a few secants of the gradient. A line search makes up for a poor guess."""
    loss = group.loss
    y = group.y
    scale = np.abs(y).mean() or 1.0
    secants = [
        (loss.gradient(y, z + step) - loss.gradient(y, z - step)) / (2 * step)
        for z in (y, 0 * y)
        for step in (scale, scale / 30)
    ]
    return float(np.abs(secants).max())
