"""Positive semidefinite matrices and their factors: the feature maps of Theorem 2.1."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.linalg.memory import require_memory

ROUNDING = 1e-10
"""Asymmetry or a negative eigenvalue up to this share of the largest value counts as rounding."""


def spectrum(matrix: Array, what: str) -> tuple[Array, Array]:
    """The eigenvalues that rounding does not explain, largest first, and their vectors.

    A matrix that is not symmetric and positive semidefinite is refused.
    """
    require_memory(4 * matrix.size, f"Decomposing {what}", "Use fewer points.")
    if np.abs(matrix - matrix.T).max(initial=0) > ROUNDING * np.abs(matrix).max(initial=0):
        raise InputError(f"{what} is not symmetric. Make it equal to its transpose.")
    values, vectors = np.linalg.eigh(matrix)
    largest = np.abs(values).max(initial=0)
    if values.min(initial=0) < -ROUNDING * largest:
        raise InputError(
            f"{what} is not positive semidefinite: it has the eigenvalue {values[0]:.3g}. "
            "Give one with no negative eigenvalue."
        )
    kept = np.flatnonzero(values > len(values) * np.finfo(float).eps * largest)[::-1]
    return values[kept], vectors[:, kept]


def feature_map(kernel: Callable[[Any], Array], points: Any) -> Array:
    """A minimal V with V Vᵀ = kernel(points), for a scalar or an operator-valued kernel.

    The rows of one point are the transpose of the V(x) in Theorem 2.1. There are as many columns
    as the Gram matrix has rank, and any other minimal map is a rotation of this one.
    """
    values, vectors = spectrum(kernel(points), "The kernel's Gram matrix on these points")
    return vectors * np.sqrt(values)
