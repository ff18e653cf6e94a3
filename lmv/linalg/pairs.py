"""Complex numbers as pairs of real ones, which is how every solver sees them.

Along the last axis each real part is followed by its imaginary part. A block P + iQ acts on such
a pair as [[P, −Q], [Q, P]].
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lmv.arrays import Array

_TIMES_I = np.array([[0.0, -1.0], [1.0, 0.0]])


def paired(values: NDArray[Any]) -> Array:
    """The real and imaginary parts side by side. NaN in either part becomes NaN in both."""
    whole = np.where(np.isnan(values), complex(np.nan, np.nan), values)
    return np.ascontiguousarray(whole, np.complex128).view(np.float64)


def unpaired(pairs: Array) -> NDArray[Any]:
    return np.ascontiguousarray(pairs, np.float64).view(np.complex128)


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """The values as real numbers, unless one that is not NaN has an imaginary part."""
    if not np.iscomplexobj(values) or values.imag[~np.isnan(values)].any():
        return values
    return np.where(np.isnan(values), np.nan, values.real)


def by_parts(function: Callable[[Array], Array], values: NDArray[Any]) -> NDArray[Any]:
    """A function of real numbers, for the real and the imaginary parts in turn if there are any."""
    if not np.iscomplexobj(values):
        return function(values)
    pairs = paired(values)
    return function(pairs[..., ::2]) + 1j * function(pairs[..., 1::2])


def real_form(matrices: Any) -> Any:
    """The real form of the complex matrices on the two last axes. A sparse one stays sparse."""
    kron: Any = partial(sparse.kron, format="csr") if sparse.issparse(matrices) else np.kron
    return kron(matrices.real, np.eye(2)) + kron(matrices.imag, _TIMES_I)


def complex_part(matrix: Array) -> NDArray[Any]:
    """The matrix whose real form is nearest to this one. That keeps it semidefinite."""
    rows = matrix[..., ::2, :] + 1j * matrix[..., 1::2, :]
    return np.asarray(rows[..., ::2] - 1j * rows[..., 1::2]) / 2


def twice(index: NDArray[np.intp]) -> NDArray[np.intp]:
    """The positions of the real and imaginary parts of the numbers at these positions."""
    return (2 * index[:, None] + np.arange(2)).ravel()


def moduli(pairs: Array) -> Array:
    return np.hypot(pairs[..., ::2], pairs[..., 1::2])


def along_moduli(pairs: Array, sizes: Array, rates: Array) -> tuple[Array, Array, Array]:
    """A map that gives each pair the modulus `sizes` and keeps its phase, with its Jacobian.

    `rates` are the derivatives of the new moduli by the old. It returns the mapped pairs and the
    two terms of the Jacobian: a diagonal, and a 2×2 block for each pair that corrects the radial
    direction.
    """
    lengths = moduli(pairs)
    divisors = np.where(lengths > 0, lengths, 1)
    shares = np.where(lengths > 0, sizes / divisors, rates)
    units = pairs.reshape(*lengths.shape, 2) / divisors[..., None]
    blocks = (rates - shares)[..., None, None] * units[..., :, None] * units[..., None, :]
    both = shares.repeat(2, axis=-1)
    return pairs * both, both, blocks


def pair_blocks(diagonal: Array, blocks: Array | None) -> Array:
    """The square matrices of a diagonal, and of 2×2 blocks along it if there are any."""
    matrices = diagonal[..., None] * np.eye(diagonal.shape[-1])
    if blocks is not None:
        each = twice(np.arange(blocks.shape[-3])).reshape(-1, 2)
        matrices[..., each[:, :, None], each[:, None]] += blocks
    return matrices
