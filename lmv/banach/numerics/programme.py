"""Convex quadratic programmes over a cone, by active sets."""

import numpy as np
from scipy.linalg.blas import dtrsm, dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri
from scipy.optimize import nnls

from lmv.arrays import Array, Indices

_DAMPINGS = [1e-14 * 30.0**power for power in range(16)]
_NNLS_SIZE = 60  # up to so many unknowns, SciPy's compiled active-set method is the faster
_SHARES = (0.3, 0.1, 0.0)
"""The shares of the violated bounds that a round makes active, which are tried in this order.

Many at once take few rounds and nearly always descend. One at a time always does.
"""


def damped_cholesky(matrix: Array, jitter: float = 0.0) -> Array:
    """The upper factor of a semidefinite matrix whose diagonal is raised until it has one.

    Only Newton steps use it. Damping shortens a step, and leaves the point that they tend to.
    The diagonal rises by at least `jitter` times its largest entry.
    """
    diagonal = np.abs(matrix.diagonal())
    largest = float(diagonal[diagonal.argmax()]) + 1e-280
    for damping in _DAMPINGS:
        raised = matrix.copy()
        rise = damping * diagonal + (jitter + 1e-16 * damping) * largest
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
    """A z = x + Δ that lowers ½ ΔᵀHΔ − descentᵀΔ, within the epigraphs of some ∞-norms.

    z holds radii t ≥ 0, and then entries within ±t, where `owners` gives each entry's radius. H is
    RᵀR for this factor R. The z returned meets its bounds exactly, and is the minimum on its own
    face of the cone, though not over all faces.
    """
    newton_move = dtrsv(factor, descent, trans=1)
    for share in _SHARES:
        z, move = _active_set(factor, newton_move, x, owners, share)
        if move @ (newton_move - move / 2) >= 0:
            break
    return z


def _active_set(
    factor: Array, move: Array, x: Array, owners: Indices, share: float
) -> tuple[Array, Array]:
    """Minimise, make the first `share` of the violated bounds active, and repeat until none is.

    The objective grows with the distance of the move R Δ from the one given. So to make a bound
    active is to project, and one factor serves every face. Returns z and its move.
    """
    size = len(x)
    radii = size - len(owners)
    # Bound k reads sides[k] · (z[first[k]] − slopes[k] · z[second[k]]) ≥ 0.
    first = np.concatenate([np.arange(size), np.arange(radii, size)])
    second = np.concatenate([np.arange(radii), owners, owners])
    counts = [radii, len(owners), len(owners)]
    slopes, sides = np.repeat([[0.0, 1.0, -1.0], [1.0, -1.0, 1.0]], counts, axis=1)
    slacks = sides * (x[first] - slopes * x[second])
    active = np.full(size, -1)  # the active bound of each unknown, or −1 for none
    basis = np.empty((size, size), order="F")  # its first `rank` columns span the active normals
    rank = 0
    while True:
        z = x + dtrsv(factor, move)
        residuals = z[first] - slopes * z[second]
        trial_slacks = sides * residuals
        (violated,) = ((trial_slacks < 0) & (active[first] < 0)).nonzero()
        if not len(violated):
            break
        # The ratio test orders the violated bounds by how soon the step meets them.
        lengths = slacks[violated] / (slacks[violated] - trial_slacks[violated])
        order = lengths.argsort()
        longest = lengths[order[int(share * len(order))]]
        new = violated[order[lengths[order] <= longest]]
        active[first[new[::-1]]] = new[::-1]
        new = new[active[first[new]] == new]  # an entry takes only the nearer of its two bounds
        slacks = np.maximum(slacks + lengths[order[0]] * (trial_slacks - slacks), 0)
        normals = np.zeros((size, len(new)), order="F")
        columns = np.arange(len(new))
        normals[second[new], columns] = -slopes[new]
        normals[first[new], columns] = 1
        added, triangle = _orthogonalise(basis[:, :rank], dtrsm(1.0, factor, normals, trans_a=1))
        move = move - added @ dtrsv(triangle, residuals[new], trans=1)
        basis[:, rank : rank + len(new)] = added
        rank += len(new)
    # The active bounds are imposed exactly, which takes off the rounding.
    z[:radii] = np.where(active[:radii] < 0, z[:radii], 0)
    limits = z[owners]
    z[radii:] = np.where(
        active[radii:] < 0, z[radii:].clip(-limits, limits), slopes[active[radii:]] * limits
    )
    return z, move


def _orthogonalise(basis: Array, columns: Array) -> tuple[Array, Array]:
    """The QR factors of the part of these columns that is orthogonal to the basis."""
    columns -= ((columns.T @ basis) @ basis.T).T
    triangle = damped_cholesky(columns.T @ columns)
    return dtrsm(1.0, triangle, columns, side=1, overwrite_b=True), triangle


def nonnegative_step(factor: Array, descent: Array, x: Array) -> Array:
    """`cone_step` for z ≥ 0 alone. A small problem gets its minimum over all faces."""
    if len(x) > _NNLS_SIZE:
        return cone_step(factor, descent, x, np.empty(0, dtype=np.intp))
    target = factor @ x + dtrsv(factor, descent, trans=1)
    if not np.isfinite(target).all():  # the factor is too ill-conditioned to give any step
        return x
    return np.asarray(nnls(factor, target, maxiter=30 * len(x) + 100)[0])
