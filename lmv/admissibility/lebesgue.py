"""The Lebesgue constant of (A4), by the best method that the kernel allows."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from lmv.admissibility.blocks import BlockKernel, as_block_kernel, interval_of
from lmv.admissibility.cardinal import ILL_CONDITIONED, Cardinal, enclose
from lmv.admissibility.domain import Box, box_around, distinct, some_points
from lmv.admissibility.peak import highest_point, search_floats
from lmv.admissibility.piecewise import MAX_OUTPUTS, exact_constant
from lmv.admissibility.theorems import by_theorem, is_known
from lmv.admissibility.thinned import KEPT_POINTS, thinned_constant
from lmv.admissibility.verdict import LebesgueCheck, searched, unknown, worst
from lmv.arrays import Array
from lmv.kernels.base import Kernel, is_piecewise_linear
from lmv.kernels.products import on_line
from lmv.linalg.memory import fits_in_memory
from lmv.linalg.norms import as_exponent

MAX_ROWS = 4000
"""The most rows of a K that is formed: distinct points times outputs."""
MARGIN = 1e-6
"""How far above 1 a user's own kernel must reach, since its formula's rounding is not known."""


def lebesgue_constant(
    kernel: object, points: ArrayLike, domain: ArrayLike | None = None, *, p: float = 2
) -> LebesgueCheck:
    """Bounds on Λ = sup ‖K⁻¹k(x)‖₁ over the domain, with a witness and a verdict on Λ ≤ 1.

    The kernel is scalar, operator-valued, or a function of two points; `p` matters only where its
    values are matrices. The domain is a pair (low, high) or a pair for each column. By default it
    is the kernel's interval, or else the points' bounding box. Repeated points count once.
    """
    rows = some_points(points)
    p = as_exponent(p)
    blocks = as_block_kernel(kernel, rows)
    check = _without_zeros(blocks, rows, box_around(rows, domain, interval_of(kernel)), p)
    at = np.array(check.at)
    return replace(check, at=at if np.ndim(points) == 2 else float(at[0]))


def dense_points(kernel: BlockKernel, points: Array) -> Array | None:
    """The distinct points, or None if their K is too large to form and invert."""
    nodes = distinct(points, MAX_ROWS // kernel.outputs)
    if nodes is None:
        return None
    floats = check_floats(len(nodes) * kernel.outputs, points.shape[1])
    return nodes if fits_in_memory(floats, f"The Lebesgue check of {len(nodes):,} points") else None


def check_floats(rows: int, columns: int) -> int:
    """The most numbers that a check holds, if it forms a K of so many rows."""
    return 5 * rows**2 + 3 * rows * columns + search_floats(rows, columns)


def _without_zeros(kernel: BlockKernel, points: Array, box: Box, p: float) -> LebesgueCheck:
    """The check of any kernel, without the points where it vanishes.

    Such a point adds a zero row to K, and no function to the span.
    """
    zero = kernel.vanishes(points)
    if zero.all() or kernel.degenerate:
        return unknown(points[0], "K is singular: so is the coupling, or the kernel is zero here.")
    if zero.any():
        check = _without_zeros(kernel, points[~zero], box, p)
        return replace(check, reason=f"{check.reason} Points where k vanishes were left out.")
    if scalars := kernel.scalars(p):
        return worst([_check_scalar(scalar, points, box) for scalar in scalars])
    linear = kernel.only_terms and all(
        is_piecewise_linear(k) and np.isrealobj(b) for k, b in kernel.terms
    )
    if linear and kernel.outputs <= MAX_OUTPUTS:
        return exact_constant(kernel, points, box, p)
    return _check_dense(kernel, points, box, p)


def _check_scalar(kernel: Kernel, points: Array, box: Box) -> LebesgueCheck:
    """The check of a scalar kernel: exactly or by a theorem if possible, and else by a search."""
    if is_piecewise_linear(kernel):
        return exact_constant(BlockKernel.of_scalar(kernel), points, box, 1)
    if check := by_theorem(kernel, points, box):
        return check
    if on_line(kernel, points) and is_known(kernel) and distinct(points, KEPT_POINTS) is None:
        return thinned_constant(kernel, points, box)
    return _check_dense(BlockKernel.of_scalar(kernel), points, box, 1)


def _check_dense(kernel: BlockKernel, points: Array, box: Box, p: float) -> LebesgueCheck:
    """The check that inverts K, and searches the box for a witness."""
    nodes = dense_points(kernel, points)
    if nodes is None:
        reason = f"K is too large: this kernel's check takes {MAX_ROWS:,} rows, if memory allows."
        return unknown(points[0], reason)
    cardinal = Cardinal(kernel, nodes, p, kernel.bound(box, p))
    if not cardinal.trusted:
        return unknown(nodes[0], ILL_CONDITIONED)
    witness = highest_point(cardinal, box)
    upper = cardinal.hilbert_norm_bound() * math.sqrt(cardinal.kappa)
    scalars = kernel.scalars(p)
    if scalars and len(box.free) == 1:
        enclosed, witness = enclose(scalars[0], cardinal, box, witness)
        upper = min(upper, enclosed)
    margin = 0 if kernel.known else MARGIN
    return searched(cardinal.lower_bound(witness), upper, witness, nodes[0], margin)
