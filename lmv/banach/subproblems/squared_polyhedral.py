"""The squared loss with p = 1 or ∞, whose penalty is linear on each face of the unit ball.

A pass widens the current face where the gradient asks for it, and descends to the minimum of one of
the wider face's own faces.
"""

import numpy as np

from lmv.arrays import Array, Mask
from lmv.banach.numerics.patience import Patience
from lmv.banach.numerics.programme import cone_step, damped_cholesky, nonnegative_step
from lmv.banach.subproblems.quadratic import Quadratic

PASSES = 100
_PATIENCE = 3
_DAMPING = 1e-15
_SOLVED = 1e-13  # of α: an entry of g this close to it is at its optimum
_NEAR = 1e-9  # below this error, a change of face is rounding's doing


def solve_faces(model: Quadratic, accuracy: float) -> Array:
    cube = model.hessian.space.p > 1 and model.hessian.outputs > 1
    step = _pass_cube if cube else _pass_cross
    coef, g = model.start, model.start_g
    damping, patience = _DAMPING, Patience(_PATIENCE)
    for _ in range(PASSES):
        ahead = step(model, coef, g, damping)
        if model.rises(coef, g, ahead):
            # With more unknowns than the labels determine, rounding can spoil an undamped step.
            if (damping := 100 * damping) > 1:
                break
            continue
        new_face = not np.array_equal(_face(ahead, cube), _face(coef, cube))
        coef, g, damping = ahead, model.correlation(ahead), max(damping / 10, _DAMPING)
        error = model.error(coef, g)
        if error <= accuracy or patience.runs_out(error, excused=new_face and error >= _NEAR):
            break
    return coef


def _face(coef: Array, cube: bool) -> Array:
    sizes = np.abs(coef)
    return np.sign(coef) * (not cube or sizes == sizes.max(axis=1, keepdims=True))


def _peaks(heights: Array, above: float) -> Mask:
    """Rows stand in sorted order, and of neighbours that could move only the highest is needed."""
    peak = heights > above
    peak[1:] &= heights[1:] >= heights[:-1]
    peak[:-1] &= heights[:-1] >= heights[1:]
    return peak


def _pass_cross(model: Quadratic, coef: Array, g: Array, damping: float) -> Array:
    """p = 1. The unknowns are the sizes of the entries that are not zero or should not be."""
    hessian, result = model.hessian, np.abs(coef)
    signs = np.sign(np.where(coef == 0, g, coef))
    used = (coef != 0) | _peaks(np.abs(g) * (coef == 0), model.alpha)
    excess = signs * g - model.alpha
    if hessian.scales is None:
        rows, outputs = np.nonzero(used)
        if len(rows):
            matrix = hessian.between(rows, np.eye(hessian.outputs)[outputs] * signs[rows])
            factor = damped_cholesky(matrix, damping)
            result[used] = nonnegative_step(factor, excess[used], result[used])
        return result * signs
    # Each output is a lasso of its own, and one that is at its minimum is left alone.
    unsolved = (used & (np.abs(excess) > _SOLVED * model.alpha)).any(axis=0)
    excess /= hessian.scales
    for j in np.flatnonzero(unsolved).tolist():
        (rows,), sizes = used[:, j].nonzero(), result[:, j]
        gram = hessian.grams[j % len(hessian.grams)].take(rows, 0).take(rows, 1)
        factor = damped_cholesky(gram, damping) * signs[:, j][rows]
        sizes[rows] = nonnegative_step(factor, excess[:, j][rows], sizes[rows])
    return result * signs


def _pass_cube(model: Quadratic, coef: Array, g: Array, damping: float) -> Array:
    """p = ∞. The unknowns are each row's height t, and the entries that are not tied to ±t."""
    heights = np.abs(coef).max(axis=1)
    rows = np.flatnonzero((heights > 0) | (np.abs(g).sum(axis=1) > model.alpha))
    result, size = np.zeros_like(coef), len(rows)
    if not size:
        return result
    coef, g, heights = coef[rows], g[rows], heights[rows]
    signs = np.sign(np.where(coef == 0, g, coef))
    loose = np.abs(coef) < heights[:, None]
    inward = -signs * g * ~loose
    # A row keeps an entry to hold its height.
    loose |= _peaks(inward * (inward < 0).any(axis=1, keepdims=True), 0.0)
    tied = np.where(loose, 0, signs)
    owners, outputs = np.nonzero(loose)
    hessian = model.hessian.between(
        np.concatenate([rows, rows[owners]]), np.vstack([tied, np.eye(coef.shape[1])[outputs]])
    )
    z = cone_step(
        damped_cholesky(hessian, damping),
        np.concatenate([(tied * g).sum(axis=1) - model.alpha, g[loose]]),
        np.concatenate([heights, coef[loose]]),
        owners,
    )
    result[rows] = tied * z[:size, None]
    result[rows[owners], outputs] = z[size:]
    return result
