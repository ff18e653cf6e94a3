"""Checks of the arrays that a user gives a problem. Each error starts with the keyword."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lmv.arrays import Array
from lmv.errors import InputError

_ROUNDING = 1e-10  # of a matrix's largest entry


def as_numbers(key: str, given: Any, missing: bool = False) -> Array:
    """A copy as finite floats. With `missing`, NaN passes too."""
    try:
        values = np.asarray(given)
        values = values.astype(
            np.float64, casting="unsafe" if values.dtype == object else "same_kind"
        )
    except (TypeError, ValueError):
        raise InputError(f"{key}: give real numbers, in rows of equal length.") from None
    if (np.isinf(values) if missing else ~np.isfinite(values)).any():
        found = "infinity" if missing else "NaN or infinity"
        raise InputError(f"{key}: it holds {found}. Give finite numbers.")
    return values


def one_for_each(key: str, given: Any, points: int) -> Sequence[Any]:
    """A list with an entry for each point."""
    if not isinstance(given, Sequence | np.ndarray) or len(given) != points:
        raise InputError(f"{key}: give a list with one entry for each of the {points} points.")
    return list(given)


def as_semidefinite(key: str, given: Any, size: int) -> Any:
    """A symmetric positive semidefinite matrix of this size. A sparse one stays sparse."""
    matrix = as_numbers(key, given.toarray() if sparse.issparse(given) else given)
    if matrix.shape != (size, size):
        raise InputError(
            f"{key}: its shape is {matrix.shape}, and dims add up to {size}. "
            f"Give a {size}×{size} matrix."
        )
    allowed = _ROUNDING * max(matrix.max(), -matrix.min()) + np.finfo(float).tiny
    work = matrix - matrix.T
    if work.max() > allowed:
        raise InputError(f"{key}: it is not symmetric. Give the mean of it and its transpose.")
    work[:] = matrix
    work.flat[:: size + 1] += size * allowed
    if lapack.dpotrf(work.T, lower=True, overwrite_a=True, clean=False)[1]:
        raise InputError(
            f"{key}: it is not positive semidefinite, so the objective may have no minimum. Give "
            "a kernel's matrix as gram, and a graph's Laplacian, not its weights, as manifold."
        )
    return sparse.csr_array(matrix) if sparse.issparse(given) else matrix
