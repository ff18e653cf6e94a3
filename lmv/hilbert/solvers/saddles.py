"""Tell a saddle from a minimum by the Hessian, G⁻¹ + ∇²V / (2 l) in z, and find the way off it."""

import numpy as np

from lmv.arrays import EPS, Array, Mask
from lmv.hilbert.reduction import Iterates, Objective

_STEPS = 24
_LENGTHS = 12


def negative_curvature(objective: Objective, z: Array) -> Array:
    """For each point, a step in β of negative curvature, or else zeros.

    Conjugate gradients meet such a direction as soon as their Krylov space holds one. That is the
    whole space up to 24 label components, and a subspace beyond.
    """
    probe = np.sin(np.arange(1.0, z.shape[-1] + 1) ** 2)
    # Many starts end at the same point, which is then tested only once.
    fingerprints = np.round(z @ probe / (np.abs(z).max() + 1e-300), 6)
    _, distinct, copies = np.unique(fingerprints, return_index=True, return_inverse=True)
    return _conjugate_gradients(objective, z[distinct], probe)[copies]


def step_off(objective: Objective, saddles: Iterates, steps: Array) -> tuple[Array, Mask]:
    """The lowest β found along each step, either way, and where it is clearly below the saddle."""
    dz = objective.reduction.apply(steps)
    scale = np.abs(saddles.z).max(axis=-1) + np.abs(objective.labels.values).max()
    unit = (scale / np.abs(dz).max(axis=-1))[:, None]
    best = saddles.beta.copy()
    lowest = saddles.value - 8 * objective.rounding_error(saddles)
    escaped = np.zeros(len(best), dtype=bool)
    for length in np.outer(0.5 ** np.arange(_LENGTHS), [1, -1]).flat:
        beta = saddles.beta + length * unit * steps
        value = objective.value(beta, saddles.z + length * unit * dz)
        lower = value < lowest
        best[lower] = beta[lower]
        lowest[lower] = value[lower]
        escaped[lower] = True
    return best, escaped


def _conjugate_gradients(objective: Objective, z: Array, probe: Array) -> Array:
    """Run preconditioned CG on the Hessian, and return each direction of negative curvature."""
    labels = objective.labels
    blocks = list(zip(labels.groups, labels.hessians(z), strict=True))
    residual = np.tile(probe, (len(z), 1))
    directions = np.zeros_like(z)
    step, dz = objective.precondition(residual)
    energy = np.vecdot(residual, dz)
    threshold = 1e-12 * np.abs(energy)
    active = energy > 0
    for _ in range(min(labels.size, _STEPS)):
        loss_part = labels.gather([np.einsum("...ij,...j->...i", h, g.take(dz)) for g, h in blocks])
        hessian_step = step + loss_part / (2 * labels.count)
        curvature = np.vecdot(dz, hessian_step)
        # A step that lies mostly in G's null space has a curvature that is only rounding.
        noise = 1e-8 * np.abs(np.vecdot(dz, step)) + 8 * EPS * objective.weighted_norm(step) ** 2
        negative = active & (curvature < -noise)
        directions[negative] = step[negative]
        active &= curvature > 0
        residual = residual - (energy / np.where(active, curvature, np.inf))[:, None] * hessian_step
        preconditioned, preconditioned_dz = objective.precondition(residual)
        before = energy
        energy = np.vecdot(residual, preconditioned_dz)
        active &= energy > threshold
        if not active.any():
            break
        ratio = (energy / np.where(active, before, np.inf))[:, None]
        step = preconditioned + ratio * step
        dz = preconditioned_dz + ratio * dz
    return directions
