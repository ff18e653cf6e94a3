"""What theorems say of lmv's own kernels. A subclass may change the formula, so none counts."""

import numpy as np

from lmv.admissibility.domain import Box, distinct
from lmv.admissibility.verdict import LebesgueCheck, proved
from lmv.arrays import Array, Mask
from lmv.kernels import Brownian, Exponential, Gaussian, Kernel, Product, Wendland

PIECEWISE_LINEAR = (Brownian, Wendland)
RADIAL = (Exponential, Gaussian)


def is_sum_of(kernel: Kernel, *types: type) -> bool:
    """Whether the kernel is a positive sum of kernels of exactly these types."""
    return all(type(term) in types for _, term in kernel.terms())


def is_built_from(kernel: Kernel, *types: type) -> bool:
    """As `is_sum_of`, with products too."""
    return all(
        is_built_from(term.left, *types) and is_built_from(term.right, *types)
        if type(term) is Product
        else type(term) in types
        for _, term in kernel.terms()
    )


def by_theorem(kernel: Kernel, points: Array, box: Box) -> LebesgueCheck | None:
    """Λ = 1 where a theorem says so for radial kernels, else None."""
    if len(box.free) <= 1 and is_built_from(kernel, Exponential):
        # The spectrum Σ a/(ω² + b²) is a Stieltjes function of ω², so its reciprocal is a
        # Bernstein function, and k is the Green function of a killed subordinate Brownian motion.
        # Then K⁻¹k(x) holds the chances that the motion from x reaches each point first.
        return proved(points[0], "Exponential kernels and their sums have Λ = 1 on a line.")
    if is_built_from(kernel, *RADIAL) and distinct(points, 1) is not None:
        return proved(points[0], "One point has Λ = 1, since the kernel is largest at distance 0.")
    if is_sum_of(kernel, Exponential) and len({term for _, term in kernel.terms()}) == 1:
        # By the triangle inequality both weights are positive, and k₁ + k₂ ≤ 1 + k₁k₂ ≤ 1 + K₁₂.
        reason = "An exponential kernel has Λ = 1 on two points, in any dimension."
        return None if distinct(points, 2) is None else proved(points[0], reason)
    return None


def vanishes(kernel: Kernel, points: Array) -> Mask:
    """Where k(x, ·) is known to be zero: at the pinned ends of Brownian kernels."""
    zero, x = np.ones(len(points), dtype=bool), points[:, 0]
    for _, term in kernel.terms():
        if type(term) is Product:
            zero &= vanishes(term.left, points) | vanishes(term.right, points)
        elif type(term) is Brownian:
            zero &= (x == term.domain[0]) | ((x == term.domain[1]) & (term.t == 1))
        else:
            zero[:] = False
    return zero


def kernel_bound(kernel: Kernel, box: Box) -> float:
    """A κ ≥ |k| on the box, for a kernel built from lmv's own."""
    return sum(weight * _term_bound(term, box) for weight, term in kernel.terms())


def _term_bound(term: Kernel, box: Box) -> float:
    if isinstance(term, Product):
        return kernel_bound(term.left, box) * kernel_bound(term.right, box)
    if isinstance(term, Brownian):
        low, high = term.unit(np.stack([box.low, box.high]))
        u = min(max(0.5 / term.t, low), high) if term.t > 0 else high
        return float(u * (1 - term.t * u))
    return 1.0
