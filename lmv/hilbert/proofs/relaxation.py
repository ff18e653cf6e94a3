"""A bound below the objective on each of a batch of boxes.

With r = z − y, any numbers d for the sites and ν for the components split the objective into

    zᵀG⁻¹z − rᵀD r + νᵀr    and, for each site,    V / l + d ‖r‖² − νᵀr.

While G⁻¹ − D is positive definite, the minima of these parts add up to a bound. It is concave in
(d, ν), and its maximum has the strength of a semidefinite relaxation. Newton steps climb towards
that on a smoothed bound, with soft minima and a log-determinant of weight τ. The bound that is
reported is the exact one at the multipliers reached, so smoothing cannot make it wrong.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from lmv.arrays import EPS, Array, Rows
from lmv.hilbert.proofs.sites import Atoms, Sites
from lmv.hilbert.reduction import Objective

_TRIALS = 12
_REACH = 1.5  # of a first trial step, in the norm in which the barrier keeps its shape up to 1


@dataclass(eq=False)
class Minima(Rows):
    """Both parts' minima, at one choice of multipliers for each box."""

    multipliers: Array
    """d, then ν."""
    bound: Array
    smoothed: Array
    beta: Array
    r: Array
    """With β, where the quadratic part is least."""
    spread: Array
    """(G⁻¹ − D)⁻¹."""
    n: Array
    """Each site's multiplier of t: its ν, or ‖ν‖ if it is radial."""
    lowest: Array
    """Each site's minimum."""
    weights: Array
    """The share of each atom in its site's soft minimum."""

    def excess(self, t: Array, s: Array, v: Array) -> Array:
        """How far above its minimum each site's part is at these atoms."""
        d = self.multipliers[:, : self.n.shape[-1], None]
        return v + d * s - self.n[..., None] * t - self.lowest[..., None]


class Relaxation:
    def __init__(self, objective: Objective, sites: Sites) -> None:
        values, vectors = np.linalg.eigh(objective.reduction.matrix)
        self.objective, self.sites = objective, sites
        self._largest = float(values[-1])
        self._root = vectors * np.sqrt(np.maximum(values, 0))  # z = root x, and zᵀG⁻¹z = ‖x‖²

    def split(self, multipliers: Array, atoms: Atoms, tau: Array) -> Minima:
        sites = self.sites
        d, nu = multipliers[:, : sites.count], multipliers[:, sites.count :]
        least, allowance, log_det, beta, r, spread = self._quadratic(d[:, sites.owner], nu)
        far = np.maximum(np.abs(atoms.t[..., 0]), np.abs(atoms.t[..., -1]))
        # Rounding off the norm's tip can only lower the bound, since a radial t is not negative.
        tip = (tau[:, None] / (far + 1e-100)) ** 2
        n = np.where(sites.radial, np.sqrt(nu**2 @ sites.members + tip), nu @ sites.members)
        values = atoms.v + d[..., None] * atoms.s - n[..., None] * atoms.t
        lowest = values.min(axis=-1)
        weights = np.exp(np.maximum((lowest[..., None] - values) / tau[:, None, None], -60))
        totals = weights.sum(axis=-1)
        allowance += 8 * EPS * np.vecdot(np.abs(d) * far + np.abs(n), far)
        least += lowest.sum(axis=-1)
        smoothed = least + tau * (log_det / 2 - np.log(totals).sum(axis=-1))
        weights /= totals[..., None]
        return Minima(multipliers, least - allowance, smoothed, beta, r, spread, n, lowest, weights)

    def climb(self, split: Minima, atoms: Atoms, tau: Array) -> tuple[Minima, Array]:
        """One damped Newton step, and the rise that a whole one promised, in units of τ."""
        gradient, hessian = self._derivatives(split, atoms, tau)
        scale = 1 / np.sqrt(np.einsum("bii->bi", hessian) + 1e-300)
        hessian *= scale[:, :, None] * scale[:, None, :]
        hessian += 1e-12 * np.eye(hessian.shape[-1])
        step = scale * np.linalg.solve(hessian, (scale * gradient)[..., None])[..., 0]
        rise = np.vecdot(step, gradient)
        rows, length = np.arange(len(step)), 1 / np.maximum(1, np.sqrt(np.abs(rise) / tau) / _REACH)
        for _ in range(_TRIALS):
            moved = split.multipliers[rows] + length[rows, None] * step[rows]
            trial = self.split(moved, atoms[rows], tau[rows])
            better = trial.smoothed >= split.smoothed[rows] + 0.01 * (length * rise)[rows]
            split[rows[better]] = trial[better]
            rows = rows[~better]
            length /= 3
            if not len(rows):
                break
        rise[rows] = 0
        return split, rise / tau

    def _quadratic(self, d: Array, nu: Array) -> tuple[Array, ...]:
        """The part's minimum, what rounding may have added, log det, β, r and the spread."""
        root, y = self._root, self.sites.labels.values
        systems = np.eye(len(y)) - (root.T * d[:, None, :]) @ root
        halves, diagonals = np.zeros_like(systems), np.ones_like(d)
        definite = np.zeros(len(d), dtype=bool)
        # NumPy's batched Cholesky does not say which matrix was not positive definite.
        for row, system in enumerate(systems):
            factor, failed = lapack.dpotrf(system.T, lower=True)
            if not failed:
                halves[row] = lapack.dtrtri(factor, lower=True)[0]
                diagonals[row], definite[row] = factor.diagonal(), True
        halves = halves @ root.T
        force = d * y + nu / 2
        image = np.matvec(halves, force)
        z = -np.vecmat(image, halves)
        least = -np.vecdot(image, image) - np.vecdot(d * y + nu, y)
        beta = d * z - force
        sizes = np.vecdot(np.abs(d) * (np.abs(z) + np.abs(y)) + np.abs(nu), np.abs(z) + np.abs(y))
        sizes += np.vecdot(image, image) + self._largest * np.vecdot(beta, beta)
        sizes += np.abs(np.vecdot(beta, z)) * (np.abs(d) @ self.objective.roots**2)
        allowance = 4 * EPS * len(y) * sizes
        log_det, spread = 2 * np.log(diagonals).sum(axis=-1), halves.swapaxes(-1, -2) @ halves
        return np.where(definite, least, -np.inf), allowance, log_det, beta, z - y, spread

    def _derivatives(self, split: Minima, atoms: Atoms, tau: Array) -> tuple[Array, Array]:
        """The smoothed bound's gradient in (d, ν), and minus its Hessian."""
        sites, spread, r, w = self.sites, split.spread, split.r, split.weights
        members, owner, count, tau = sites.members, sites.owner, sites.count, tau[:, None]
        t, s = np.vecdot(w, atoms.t), np.vecdot(w, atoms.s)
        dt, ds = atoms.t - t[..., None], atoms.s - s[..., None]
        tt, ts, ss = (np.vecdot(w * a, b) / tau for a, b in [(dt, dt), (dt, ds), (ds, ds)])
        radial = sites.radial[owner]
        norms = np.where(radial, split.n[:, owner], 1)
        along = np.where(radial, split.multipliers[:, count:] / norms, 1)
        squares = r**2 + tau / 2 * np.einsum("bii->bi", spread)
        gradient = np.hstack([s - squares @ members, r - t[:, owner] * along])
        across = radial * t[:, owner] / norms
        outer = r[:, :, None] * r[:, None, :]
        dd = members.T @ (spread * (2 * outer + tau[..., None] / 2 * spread)) @ members
        dd += ss[..., None] * np.eye(count)
        nd = -(spread * r[:, None, :]) @ members - (ts[:, owner] * along)[..., None] * members
        sharing = members @ members.T
        nn = ((tt[:, owner] - across) * along)[..., None] * along[:, None, :] * sharing
        nn += spread / 2 + across[..., None] * np.eye(len(owner))
        return gradient, np.block([[dd, nd.swapaxes(-1, -2)], [nd, nn]])
