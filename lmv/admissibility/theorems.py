"""What theorems say of a kernel, from what it declares."""

import numpy as np

from lmv.admissibility.domain import Box, distinct
from lmv.admissibility.verdict import LebesgueCheck, proved
from lmv.arrays import Array, Mask
from lmv.kernels.base import Kernel, is_exponential


def by_theorem(kernel: Kernel, points: Array, box: Box) -> LebesgueCheck | None:
    """Λ = 1 where a theorem says so for radial kernels, else None."""
    leaves = kernel.leaves()
    if len(box.free) <= 1 and all(leaf.exponential for leaf in leaves):
        # The spectrum Σ a/(ω² + b²) is a Stieltjes function of ω², so its reciprocal is a
        # Bernstein function, and k is the Green function of a killed subordinate Brownian motion.
        # Then K⁻¹k(x) holds the chances that the motion from x reaches each point first.
        return proved(points[0], "Exponential kernels and their sums have Λ = 1 on a line.")
    if all(leaf.radial for leaf in leaves) and distinct(points, 1) is not None:
        return proved(points[0], "One point has Λ = 1, since the kernel is largest at distance 0.")
    if is_exponential(kernel) and distinct(points, 2) is not None:
        # By the triangle inequality both weights are positive, and k₁ + k₂ ≤ 1 + k₁k₂ ≤ 1 + K₁₂.
        return proved(points[0], "An exponential kernel has Λ = 1 on two points, in any dimension.")
    return None


def vanishes(kernel: Kernel, points: Array) -> Mask:
    """Where k(x, ·) is known to be zero: at the pinned ends of its interval."""
    return np.isin(points[:, 0], [x for x in kernel.interval or () if not kernel.bound(x, x)])
