"""The squared loss with p = 1 or ∞, whose penalty is linear on each face of the unit ball.

This is an active-set method. A pass frees the entries that the gradient would move off the current
face, and descends to the minimum on one face of that larger set.
"""

import numpy as np

from lmv.arrays import Array, Mask
from lmv.banach.numerics.patience import StallCounter
from lmv.banach.numerics.programme import cone_step, damped_cholesky, nonnegative_step
from lmv.banach.subproblems.quadratic import Quadratic

PASSES = 100
_STALL_LIMIT = 3
_LEAST_DAMPING = 1e-15
_OPTIMAL = 1e-13  # an entry of g is optimal within this relative distance of α
_SMALL_ERROR = 1e-9  # below this error, a change of face is due to rounding


def solve_faces(model: Quadratic, accuracy: float) -> Array:
    """The coefficients that minimise the model, up to this error."""
    max_norm = model.hessian.space.p > 1 and model.hessian.outputs > 1
    one_pass = _max_norm_pass if max_norm else _one_norm_pass
    coef = model.start
    g = model.start_g
    damping = _LEAST_DAMPING
    stall = StallCounter(_STALL_LIMIT)
    for _ in range(PASSES):
        trial = one_pass(model, coef, g, damping)
        if model.rises(coef, g, trial):
            # With more unknowns than the labels determine, rounding can spoil an undamped step.
            damping *= 100
            if damping > 1:
                break
            continue
        new_face = not np.array_equal(_face(trial, max_norm), _face(coef, max_norm))
        coef = trial
        g = model.correlation(coef)
        damping = max(damping / 10, _LEAST_DAMPING)
        error = model.error(coef, g)
        if error <= accuracy or stall.record(error, progressed=new_face and error >= _SMALL_ERROR):
            break
    return coef


def _face(coef: Array, max_norm: bool) -> Array:
    """The signs that identify the face of each row. For p = ∞, only its largest entries count."""
    sizes = np.abs(coef)
    return np.sign(coef) * (not max_norm or sizes == sizes.max(axis=1, keepdims=True))


def _peaks(violations: Array, above: float) -> Mask:
    """The local maxima above this level, down each column.

    The rows are sorted by their centres, so of adjacent entries only the worst needs to be freed.
    """
    is_peak = violations > above
    is_peak[1:] &= violations[1:] >= violations[:-1]
    is_peak[:-1] &= violations[:-1] >= violations[1:]
    return is_peak


def _one_norm_pass(model: Quadratic, coef: Array, g: Array, damping: float) -> Array:
    """A pass for p = 1, in the sizes of the entries that are not zero or should not be."""
    hessian = model.hessian
    sizes = np.abs(coef)
    signs = np.sign(np.where(coef == 0, g, coef))
    free = (coef != 0) | _peaks(np.abs(g) * (coef == 0), model.alpha)
    descent = signs * g - model.alpha
    if hessian.scales is None:
        rows, outputs = np.nonzero(free)
        if len(rows):
            matrix = hessian.restricted(rows, np.eye(hessian.outputs)[outputs] * signs[rows])
            factor = damped_cholesky(matrix, damping)
            sizes[free] = nonnegative_step(factor, descent[free], sizes[free])
        return sizes * signs
    # Each output is a lasso of its own, and one that is at its minimum is left alone.
    unsolved = (free & (np.abs(descent) > _OPTIMAL * model.alpha)).any(axis=0)
    descent /= hessian.scales
    for j in np.flatnonzero(unsolved).tolist():
        (rows,) = free[:, j].nonzero()
        column = sizes[:, j]
        gram = hessian.grams[j % len(hessian.grams)].take(rows, 0).take(rows, 1)
        factor = damped_cholesky(gram, damping) * signs[:, j][rows]
        column[rows] = nonnegative_step(factor, descent[:, j][rows], column[rows])
    return sizes * signs


def _max_norm_pass(model: Quadratic, coef: Array, g: Array, damping: float) -> Array:
    """A pass for p = ∞, in each row's norm t and the entries that are not tied to ±t."""
    result = np.zeros_like(coef)
    norms = np.abs(coef).max(axis=1)
    rows = np.flatnonzero((norms > 0) | (np.abs(g).sum(axis=1) > model.alpha))
    if not len(rows):
        return result
    coef = coef[rows]
    g = g[rows]
    norms = norms[rows]
    signs = np.sign(np.where(coef == 0, g, coef))
    free = np.abs(coef) < norms[:, None]
    inward_pull = -signs * g * ~free
    # A tied entry is freed only if another of its row is pulled outward, and so stays tied.
    free |= _peaks(inward_pull * (inward_pull < 0).any(axis=1, keepdims=True), 0.0)
    tied = np.where(free, 0, signs)
    owners, outputs = np.nonzero(free)
    hessian = model.hessian.restricted(
        np.concatenate([rows, rows[owners]]), np.vstack([tied, np.eye(coef.shape[1])[outputs]])
    )
    z = cone_step(
        damped_cholesky(hessian, damping),
        np.concatenate([(tied * g).sum(axis=1) - model.alpha, g[free]]),
        np.concatenate([norms, coef[free]]),
        owners,
    )
    result[rows] = tied * z[: len(rows), None]
    result[rows[owners], outputs] = z[len(rows) :]
    return result
