"""All four assumptions of Definition II.3, for one kernel and one point set."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lmv.admissibility.blocks import BlockKernel, as_block_kernel, interval_of
from lmv.admissibility.cardinal import MAX_CONDITION
from lmv.admissibility.domain import box_around, some_points
from lmv.admissibility.lebesgue import dense_points, lebesgue_constant
from lmv.admissibility.norms import coupling_norm
from lmv.admissibility.theorems import vanishes
from lmv.admissibility.verdict import LebesgueCheck, Verdict
from lmv.arrays import Array
from lmv.errors import InputError, within
from lmv.linalg.matrices import as_square
from lmv.linalg.norms import as_exponent

_WORDS = {True: "holds", False: "fails", None: "undetermined"}
_VERDICTS: dict[bool | None, Verdict] = {
    True: "admissible",
    False: "not_admissible",
    None: "undetermined",
}


@dataclass(frozen=True)
class Assumption:
    """`holds` is True or False where that was shown, and otherwise None."""

    holds: bool | None
    reason: str


@dataclass(frozen=True, eq=False)
class AdmissibilityReport:
    """(A1) K is invertible, (A2) k is bounded, (A3) expansions are unique, (A4) Λ ≤ 1."""

    a1: Assumption
    a2: Assumption
    a3: Assumption
    condition: float
    """K's condition number in the 2-norm: inf if rounding would set it, NaN if K is too large."""
    kappa: float
    """A bound on the norm of the kernel's values over the domain; inf where none is known."""
    lebesgue: LebesgueCheck

    @property
    def a4(self) -> Assumption:
        outcomes = {verdict: holds for holds, verdict in _VERDICTS.items()}
        return Assumption(outcomes[self.lebesgue.verdict], self.lebesgue.reason)

    @property
    def verdict(self) -> Verdict:
        """Admissible if all four hold, and not admissible if one fails."""
        outcomes = {a.holds for a in (self.a1, self.a2, self.a3, self.a4)}
        return _VERDICTS[next(holds for holds in (False, None, True) if holds in outcomes)]

    def __str__(self) -> str:
        rows = [
            (self.a1, f", condition number {self.condition:.3g}"),
            (self.a2, f", κ = {self.kappa:.6g}"),
            (self.a3, ""),
            (self.a4, f", {self.lebesgue.lower:.7g} ≤ Λ ≤ {self.lebesgue.upper:.7g}"),
        ]
        lines = (
            f"(A{i}) {_WORDS[a.holds]}{figure}. {a.reason}" for i, (a, figure) in enumerate(rows, 1)
        )
        return "\n".join([self.verdict, *lines])


def check_admissibility(
    kernel: object,
    points: ArrayLike,
    domain: ArrayLike | None = None,
    *,
    coupling: ArrayLike | None = None,
    p: float = 2,
) -> AdmissibilityReport:
    """(A1) and (A4) on these points, and (A2) and (A3) on the domain.

    A scalar kernel may have a coupling A, which need not be symmetric: the kernel is then k A.
    The other arguments are those of `lebesgue_constant`.
    """
    rows = some_points(points)
    p = as_exponent(p)
    blocks = as_block_kernel(kernel, rows)
    with within("coupling"):
        if coupling is not None and blocks.outputs > 1:
            raise InputError("it goes with a scalar kernel. Put it inside this kernel.")
        given = 1 if coupling is None else coupling
        factor = as_square([[given]] if np.isscalar(given) else given)
    lebesgue = lebesgue_constant(kernel, points, domain, p=p)
    nodes = dense_points(blocks, rows)
    condition = math.nan if nodes is None else _condition(blocks.matrix(nodes, nodes), factor)
    kappa = math.inf
    bounded = unique = Assumption(None, "No theorem here covers this kernel.")
    if blocks.known:
        box = box_around(rows, domain, interval_of(kernel))
        kappa = blocks.bound(box, p) * coupling_norm(factor, p)
        bounded = Assumption(True, "The kernel's formula gives the bound.")
        # An expansion that is zero has no energy Σ c_iᵀ K(x_i, x_j) c_j, infinite sums included.
        unique = Assumption(True, "The kernel is strictly positive definite on measures.")
    invertible = _invertible(blocks, rows, condition)
    if blocks.degenerate or np.linalg.matrix_rank(factor) < len(factor):
        invertible = unique = Assumption(False, "The coupling is singular.")
    return AdmissibilityReport(invertible, bounded, unique, condition, kappa, lebesgue)


def _invertible(kernel: BlockKernel, points: Array, condition: float) -> Assumption:
    """Whether (A1) holds: by a theorem where one applies, and else by K's condition number."""
    if kernel.vanishes(points).any():
        return Assumption(False, "The kernel vanishes at a point on an end of its domain.")
    if kernel.known and not any(vanishes(term, points).any() for term, _ in kernel.terms):
        return Assumption(True, "The kernel is strictly positive definite.")
    if math.isfinite(condition):
        return Assumption(True, "K is further from singular than rounding explains.")
    return Assumption(None, "K is too large or too ill-conditioned to tell.")


def _condition(gram: Array, coupling: Array) -> float:
    """The condition number of K ⊗ A, which is the product of the two."""
    if not np.isfinite(gram).all():
        return math.inf
    symmetric = np.array_equal(gram, gram.T.conj())
    singular_values = np.outer(
        np.linalg.svd(gram, compute_uv=False, hermitian=symmetric), np.linalg.svdvals(coupling)
    )
    trusted = singular_values.max() < MAX_CONDITION * singular_values.min()
    return float(singular_values.max() / singular_values.min()) if trusted else math.inf
