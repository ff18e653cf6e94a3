"""A bound below the objective on each of a batch of boxes.

With r = z − y, any numbers d for the sites and ν for the components split the objective into

    zᵀG⁻¹z − rᵀD r + νᵀr    and, for each site,    V / l + d ‖r‖² − νᵀr.

While G⁻¹ − D is positive definite, the minima of these parts add up to a bound. It is concave in
(d, ν), and its maximum has the strength of a semidefinite relaxation. Newton steps climb towards
that on a smoothed bound, with soft minima and a log-determinant of weight τ. The bound that is
reported is the exact one at the multipliers reached, so smoothing cannot make it wrong.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lmv.arrays import EPS, Array, Rows
from lmv.hilbert.proofs.sites import ControlPoints, Sites
from lmv.hilbert.reduction import Objective

_TRIALS = 12
_TRUST_RADIUS = 1.5  # the longest first trial step, in the local norm of the barrier


@dataclass(eq=False)
class DualMinima(Rows):
    """The minima of the quadratic part and the sites' parts, at given multipliers for each box."""

    multipliers: Array
    """The multipliers d of the sites, followed by the multipliers ν of the components."""
    bound: Array
    smoothed: Array
    beta: Array
    r: Array
    """The residual z − y that minimises the quadratic part. `beta` is the same point."""
    inverse: Array
    """(G⁻¹ − D)⁻¹."""
    n: Array
    """Each site's multiplier of t: its ν, or ‖ν‖ if it is radial."""
    lowest: Array
    """Each site's minimum."""
    weights: Array
    """The share of each control point in its site's soft minimum."""

    def excess(self, t: Array, s: Array, v: Array) -> Array:
        """How far above its minimum each site's part is at these control points."""
        d = self.multipliers[:, : self.n.shape[-1], None]
        return v + d * s - self.n[..., None] * t - self.lowest[..., None]


class _QuadraticMinimum(NamedTuple):
    """The minimum of zᵀG⁻¹z − rᵀD r + νᵀr for each box."""

    value: Array
    """The minimum, which is −inf where G⁻¹ − D is not positive definite."""
    rounding: Array
    """How much rounding may have added to the value."""
    log_det: Array
    beta: Array
    r: Array
    inverse: Array
    """(G⁻¹ − D)⁻¹."""


class Relaxation:
    """The Lagrangian bound of a problem, as a function of the multipliers."""

    def __init__(self, objective: Objective, sites: Sites) -> None:
        values, vectors = np.linalg.eigh(objective.reduction.matrix)
        self.objective = objective
        self.sites = sites
        self._largest = float(values[-1])
        self._root = vectors * np.sqrt(np.maximum(values, 0))  # z = root x, and zᵀG⁻¹z = ‖x‖²

    def minimise(self, multipliers: Array, controls: ControlPoints, tau: Array) -> DualMinima:
        """Minimise each part at these multipliers, which gives the exact and the smoothed bound."""
        sites = self.sites
        d = multipliers[:, : sites.count]
        nu = multipliers[:, sites.count :]
        quadratic = self._quadratic(d[:, sites.owner], nu)
        farthest = np.maximum(np.abs(controls.t[..., 0]), np.abs(controls.t[..., -1]))
        # Smoothing the norm at zero can only lower the bound, since a radial t is not negative.
        smoothing = (tau[:, None] / (farthest + 1e-100)) ** 2
        n = np.where(sites.radial, np.sqrt(nu**2 @ sites.members + smoothing), nu @ sites.members)
        values = controls.v + d[..., None] * controls.s - n[..., None] * controls.t
        lowest = values.min(axis=-1)
        weights = np.exp(np.maximum((lowest[..., None] - values) / tau[:, None, None], -60))
        totals = weights.sum(axis=-1)
        sizes = np.vecdot(np.abs(d) * farthest + np.abs(n), farthest)
        rounding = quadratic.rounding + 8 * EPS * sizes
        minimum = quadratic.value + lowest.sum(axis=-1)
        smoothed = minimum + tau * (quadratic.log_det / 2 - np.log(totals).sum(axis=-1))
        weights /= totals[..., None]
        return DualMinima(
            multipliers=multipliers,
            bound=minimum - rounding,
            smoothed=smoothed,
            beta=quadratic.beta,
            r=quadratic.r,
            inverse=quadratic.inverse,
            n=n,
            lowest=lowest,
            weights=weights,
        )

    def ascend(
        self, minima: DualMinima, controls: ControlPoints, tau: Array
    ) -> tuple[DualMinima, Array]:
        """One damped Newton step, and the squared Newton decrement in units of τ."""
        gradient, hessian = self._derivatives(minima, controls, tau)
        scale = 1 / np.sqrt(np.einsum("bii->bi", hessian) + 1e-300)
        hessian *= scale[:, :, None] * scale[:, None, :]
        hessian += 1e-12 * np.eye(hessian.shape[-1])
        step = scale * np.linalg.solve(hessian, (scale * gradient)[..., None])[..., 0]
        decrement = np.vecdot(step, gradient)
        rows = np.arange(len(step))
        length = 1 / np.maximum(1, np.sqrt(np.abs(decrement) / tau) / _TRUST_RADIUS)
        for _ in range(_TRIALS):
            moved = minima.multipliers[rows] + length[rows, None] * step[rows]
            trial = self.minimise(moved, controls[rows], tau[rows])
            better = trial.smoothed >= minima.smoothed[rows] + 0.01 * (length * decrement)[rows]
            minima[rows[better]] = trial[better]
            rows = rows[~better]
            length /= 3
            if not len(rows):
                break
        decrement[rows] = 0
        return minima, decrement / tau

    def _quadratic(self, d: Array, nu: Array) -> _QuadraticMinimum:
        root = self._root
        y = self.sites.labels.values
        systems = np.eye(len(y)) - (root.T * d[:, None, :]) @ root
        inverse_factors = np.zeros_like(systems)
        diagonals = np.ones_like(d)
        definite = np.zeros(len(d), dtype=bool)
        # NumPy's batched Cholesky does not say which matrix was not positive definite.
        for row, system in enumerate(systems):
            factor, failed = lapack.dpotrf(system.T, lower=True)
            if not failed:
                inverse_factors[row] = lapack.dtrtri(factor, lower=True)[0]
                diagonals[row] = factor.diagonal()
                definite[row] = True
        inverse_factors = inverse_factors @ root.T
        linear = d * y + nu / 2
        image = np.matvec(inverse_factors, linear)
        z = -np.vecmat(image, inverse_factors)
        minimum = -np.vecdot(image, image) - np.vecdot(d * y + nu, y)
        beta = d * z - linear
        sizes = np.vecdot(np.abs(d) * (np.abs(z) + np.abs(y)) + np.abs(nu), np.abs(z) + np.abs(y))
        sizes += np.vecdot(image, image) + self._largest * np.vecdot(beta, beta)
        sizes += np.abs(np.vecdot(beta, z)) * (np.abs(d) @ self.objective.root_diagonal**2)
        rounding = 4 * EPS * len(y) * sizes
        log_det = 2 * np.log(diagonals).sum(axis=-1)
        inverse = inverse_factors.swapaxes(-1, -2) @ inverse_factors
        value = np.where(definite, minimum, -np.inf)
        return _QuadraticMinimum(value, rounding, log_det, beta, z - y, inverse)

    def _derivatives(
        self, minima: DualMinima, controls: ControlPoints, tau: Array
    ) -> tuple[Array, Array]:
        """The smoothed bound's gradient in (d, ν), and minus its Hessian."""
        sites = self.sites
        inverse = minima.inverse
        r = minima.r
        w = minima.weights
        members = sites.members
        owner = sites.owner
        count = sites.count
        tau = tau[:, None]
        # The means and covariances of t and s under the soft minimum's weights.
        t = np.vecdot(w, controls.t)
        s = np.vecdot(w, controls.s)
        dt = controls.t - t[..., None]
        ds = controls.s - s[..., None]
        tt, ts, ss = (np.vecdot(w * a, b) / tau for a, b in [(dt, dt), (dt, ds), (ds, ds)])
        radial = sites.radial[owner]
        norms = np.where(radial, minima.n[:, owner], 1)
        direction = np.where(radial, minima.multipliers[:, count:] / norms, 1)
        squares = r**2 + tau / 2 * np.einsum("bii->bi", inverse)
        gradient = np.hstack([s - squares @ members, r - t[:, owner] * direction])
        across = radial * t[:, owner] / norms
        # The Hessian's blocks are dd for (d, d), nd for (ν, d) and nn for (ν, ν).
        outer = r[:, :, None] * r[:, None, :]
        dd = members.T @ (inverse * (2 * outer + tau[..., None] / 2 * inverse)) @ members
        dd += ss[..., None] * np.eye(count)
        nd = -(inverse * r[:, None, :]) @ members - (ts[:, owner] * direction)[..., None] * members
        sharing = members @ members.T
        nn = ((tt[:, owner] - across) * direction)[..., None] * direction[:, None, :] * sharing
        nn += inverse / 2 + across[..., None] * np.eye(len(owner))
        return gradient, np.block([[dd, nd.swapaxes(-1, -2)], [nd, nn]])
