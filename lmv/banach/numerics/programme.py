"""Convex quadratic programmes over a cone, by active sets."""

import numpy as np
from scipy.linalg.blas import dtrsm, dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri
from scipy.optimize import nnls

from lmv.arrays import Array, Indices

_DAMPINGS = [1e-14 * 30.0**power for power in range(16)]
_FEW = 60  # unknowns up to which compiled steps of one bound each are the faster
_SHARES = (0.3, 0.1, 0.0)
"""Many pins at once take few rounds and nearly always descend. One at a time always does."""


def damped_cholesky(matrix: Array, floor: float = 0.0) -> Array:
    """The upper factor of a semidefinite matrix whose diagonal is raised until it has one.

    Only Newton steps use it. Damping shortens a step, and leaves the point that they tend to.
    The diagonal rises by at least `floor` times its largest entry.
    """
    diagonal = np.abs(matrix.diagonal())
    largest = float(diagonal[diagonal.argmax()]) + 1e-280
    for damping in _DAMPINGS:
        raised = matrix.copy()
        rise = damping * diagonal + (floor + 1e-16 * damping) * largest
        raised.ravel()[:: len(matrix) + 1] += rise
        factor, failed = dpotrf(raised.T, overwrite_a=True)
        if not failed:
            return np.asarray(factor)
    raise np.linalg.LinAlgError("The kernel gives values that are not finite.")


def solve_damped(matrix: Array, right: Array) -> Array:
    return np.asarray(dpotrs(damped_cholesky(matrix), right)[0])


def damped_inverse(matrix: Array) -> Array:
    root = dtrtri(damped_cholesky(matrix), overwrite_c=True)[0]
    return np.asarray(root @ root.T)


def cone_step(factor: Array, descent: Array, x: Array, owners: Indices) -> Array:
    """Lowers ½ ΔᵀHΔ − descentᵀΔ, where z = x + Δ is heights ≥ 0, then entries within ± a height.

    H is RᵀR for this factor R, and `owners` gives each entry's height. The z returned meets its
    bounds exactly, and is the minimum on its own face of the cone, though not over all faces.
    """
    free = dtrsv(factor, descent, trans=1)
    for share in _SHARES:
        z, move = _descend(factor, free, x, owners, share)
        if move @ (free - move / 2) >= 0:
            break
    return z


def _descend(
    factor: Array, move: Array, x: Array, owners: Indices, share: float
) -> tuple[Array, Array]:
    """Minimises, and pins the first `share` of the bounds on the way, until it breaks none.

    The objective grows with the distance of the move R Δ from the one given. So a pin is a
    projection, and one factor serves every face. Returns z and its move.
    """
    size, heights = len(x), len(x) - len(owners)
    # Bound k reads sides[k] · (z[first[k]] − slopes[k] · z[second[k]]) ≥ 0.
    entries, counts = np.arange(heights, size), [heights, len(owners), len(owners)]
    first = np.concatenate([np.arange(size), entries])
    second = np.concatenate([np.arange(heights), owners, owners])
    slopes, sides = np.repeat([[0.0, 1.0, -1.0], [1.0, -1.0, 1.0]], counts, axis=1)
    now = sides * (x[first] - slopes * x[second])
    pins, basis, rank = np.full(size, -1), np.empty((size, size), order="F"), 0
    while True:
        z = x + dtrsv(factor, move)
        misses = z[first] - slopes * z[second]
        ahead = sides * misses
        (broken,) = ((ahead < 0) & (pins[first] < 0)).nonzero()
        if not len(broken):
            break
        lengths = now[broken] / (now[broken] - ahead[broken])
        order = lengths.argsort()
        new = broken[order[lengths[order] <= lengths[order[int(share * len(order))]]]]
        pins[first[new[::-1]]] = new[::-1]
        new = new[pins[first[new]] == new]  # an entry takes one of its two bounds
        now = np.maximum(now + lengths[order[0]] * (ahead - now), 0)
        normals, each = np.zeros((size, len(new)), order="F"), np.arange(len(new))
        normals[second[new], each] = -slopes[new]
        normals[first[new], each] = 1
        added, triangle = _orthogonal(basis[:, :rank], dtrsm(1.0, factor, normals, trans_a=1))
        move = move - added @ dtrsv(triangle, misses[new], trans=1)
        basis[:, rank : rank + len(new)], rank = added, rank + len(new)
    z[:heights] = np.where(pins[:heights] < 0, z[:heights], 0)
    limits = z[owners]
    z[heights:] = np.where(
        pins[heights:] < 0, z[heights:].clip(-limits, limits), slopes[pins[heights:]] * limits
    )
    return z, move


def _orthogonal(basis: Array, columns: Array) -> tuple[Array, Array]:
    """QR of what the basis leaves of these columns."""
    columns -= ((columns.T @ basis) @ basis.T).T
    triangle = damped_cholesky(columns.T @ columns)
    return dtrsm(1.0, triangle, columns, side=1, overwrite_b=True), triangle


def nonnegative_step(factor: Array, descent: Array, x: Array) -> Array:
    """`cone_step` for z ≥ 0 alone. A small problem gets its minimum over all faces."""
    if len(x) > _FEW:
        return cone_step(factor, descent, x, np.empty(0, dtype=np.intp))
    target = factor @ x + dtrsv(factor, descent, trans=1)
    if not np.isfinite(target).all():  # rounding has left the factor no digit
        return x
    return np.asarray(nnls(factor, target, maxiter=30 * len(x) + 100)[0])
