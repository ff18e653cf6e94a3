"""What theorems say of a kernel, from what it declares."""

import math

import numpy as np

from lmv.admissibility.domain import Box, distinct
from lmv.admissibility.verdict import LebesgueCheck, proved
from lmv.arrays import Array, Mask
from lmv.kernels.base import Kernel, is_one_exponential, is_piecewise_linear


def _leaves(kernel: Kernel) -> list[Kernel]:
    """The kernels from which sums, multiples and products build this one."""
    leaves = []
    for _, term in kernel.terms():
        leaves += [leaf for factor in term.product_of() for leaf in _leaves(factor)] or [term]
    return leaves


def is_known(kernel: Kernel) -> bool:
    """Whether it is built from definite kernels of which `kernel_bound` knows a bound."""
    return all((k.is_definite and k.is_radial) or is_piecewise_linear(k) for k in _leaves(kernel))


def by_theorem(kernel: Kernel, points: Array, box: Box) -> LebesgueCheck | None:
    """Λ = 1 where a theorem says so for radial kernels, else None."""
    parts = _leaves(kernel)
    if len(box.free) <= 1 and all(leaf.is_exponential for leaf in parts):
        # The spectrum Σ a/(ω² + b²) is a Stieltjes function of ω², so its reciprocal is a
        # Bernstein function, and k is the Green function of a killed subordinate Brownian motion.
        # Then K⁻¹k(x) holds the chances that the motion from x reaches each point first.
        return proved(points[0], "Exponential kernels and their sums have Λ = 1 on a line.")
    if all(leaf.is_radial for leaf in parts) and distinct(points, 1) is not None:
        return proved(points[0], "One point has Λ = 1, since the kernel is largest at distance 0.")
    if is_one_exponential(kernel) and distinct(points, 2) is not None:
        # By the triangle inequality both weights are positive, and k₁ + k₂ ≤ 1 + k₁k₂ ≤ 1 + K₁₂.
        return proved(points[0], "An exponential kernel has Λ = 1 on two points, in any dimension.")
    return None


def vanishes(kernel: Kernel, points: Array) -> Mask:
    """Where k(x, ·) is known to be zero: at the pinned ends of its interval."""
    zero = np.zeros(len(points), dtype=bool)
    for end in kernel.interval or ():
        if not kernel_bound(kernel, end, end):
            zero |= points[:, 0] == end
    return zero


def kernel_bound(kernel: Kernel, low: float, high: float) -> float:
    """A κ ≥ |k|, or else inf. `low` and `high` confine the terms that are on an interval."""
    return sum(weight * _term_bound(term, low, high) for weight, term in kernel.terms())


def _term_bound(term: Kernel, low: float, high: float) -> float:
    """`kernel_bound` of one term of a sum."""
    factor_bounds = [kernel_bound(factor, low, high) for factor in term.product_of()]
    if factor_bounds:
        return math.prod(factor_bounds) if all(factor_bounds) else 0.0
    if not (term.linear_pieces and term.interval):
        return 1.0 if term.is_radial else math.inf
    # A positive semidefinite k is largest on its diagonal, where this one is a quadratic.
    a, b, c, d = term.linear_pieces
    start, end = term.interval
    first = (low - start) / (end - start)
    last = (high - start) / (end - start)
    vertex = min(max((b + c) / (-2 * d), first), last) if d else first
    return max(a + u * (b + c + d * u) for u in (first, vertex, last))
