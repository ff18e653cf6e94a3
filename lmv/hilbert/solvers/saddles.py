"""Tell a saddle from a minimum by the Hessian, G⁻¹ + ∇²V / (2 l) in z, and find the way off it."""

import numpy as np

from lmv.arrays import EPS, Array, Mask
from lmv.hilbert.reduction import Objective, Points

_STEPS = 24
_LENGTHS = 12


def downward(objective: Objective, z: Array) -> Array:
    """For each point, a step in β along which the objective curves down, or else zeros.

    Conjugate gradients meet such a direction as soon as their Krylov space holds one. That is
    the whole space up to 24 label components, and its most telling part beyond.
    """
    probe = np.sin(np.arange(1.0, z.shape[-1] + 1) ** 2)
    marks = np.round(z @ probe / (np.abs(z).max() + 1e-300), 6)
    _, distinct, copies = np.unique(marks, return_index=True, return_inverse=True)
    return _conjugate_gradients(objective, z[distinct], probe)[copies]


def step_off(objective: Objective, saddles: Points, steps: Array) -> tuple[Array, Mask]:
    """The lowest β found along each step, either way, and where it is clearly below the saddle."""
    dz = objective.reduction.apply(steps)
    reach = np.abs(saddles.z).max(axis=-1) + np.abs(objective.labels.values).max()
    unit = (reach / np.abs(dz).max(axis=-1))[:, None]
    best, lowest = saddles.beta.copy(), saddles.value - 8 * objective.blur(saddles)
    left = np.zeros(len(best), dtype=bool)
    for length in np.outer(0.5 ** np.arange(_LENGTHS), [1, -1]).flat:
        beta = saddles.beta + length * unit * steps
        value = objective.value(beta, saddles.z + length * unit * dz)
        lower = value < lowest
        best[lower], lowest[lower], left[lower] = beta[lower], value[lower], True
    return best, left


def _conjugate_gradients(objective: Objective, z: Array, probe: Array) -> Array:
    labels = objective.labels
    blocks = list(zip(labels.groups, labels.hessians(z), strict=True))
    left, found = np.tile(probe, (len(z), 1)), np.zeros_like(z)
    step, dz = objective.precondition(left)
    energy = np.vecdot(left, dz)
    floor, live = 1e-12 * np.abs(energy), energy > 0
    for _ in range(min(labels.size, _STEPS)):
        bent = labels.gather([np.einsum("...ij,...j->...i", h, g.take(dz)) for g, h in blocks])
        turned = step + bent / (2 * labels.count)
        bend = np.vecdot(dz, turned)
        # A step that lies mostly in G's null space has a curvature that is only rounding.
        noise = 1e-8 * np.abs(np.vecdot(dz, step)) + 8 * EPS * objective.mass(step) ** 2
        down = live & (bend < -noise)
        found[down] = step[down]
        live &= bend > 0
        left = left - (energy / np.where(live, bend, np.inf))[:, None] * turned
        fresh, fresh_dz = objective.precondition(left)
        before, energy = energy, np.vecdot(left, fresh_dz)
        live &= energy > floor
        if not live.any():
            break
        share = (energy / np.where(live, before, np.inf))[:, None]
        step, dz = fresh + share * step, fresh_dz + share * dz
    return found
