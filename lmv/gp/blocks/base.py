"""What numbers and classes share: the draws' terms on the labelled rows, and one draw's solve."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.gp.blocks.tables import MixtureTables
from lmv.gp.draws import KernelDraws
from lmv.gp.groups import GroupDraws
from lmv.gp.labels import Normal
from lmv.kernels.localised import ScalarTerm
from lmv.linalg.grams import Cholesky
from lmv.linalg.memory import require_memory

MATRICES = 5
"""So many matrices on the labels are held at once, while a draw is solved."""


class Solve(NamedTuple):
    """One draw's solve on one set of related outputs. Sums are not yet divided by l."""

    coef: Array
    objective: float
    at_zero: float
    """The objective of the coefficients 0."""
    gap: float
    """The duality gap, by which the objective exceeds the minimum at most."""
    residual: float
    """The squared norm of the paper's H."""
    terms: float
    """The squared norm of what adds up to H, beside which it must be rounding."""

    @classmethod
    def of(cls, gram: Array, noise: Array, y: Array, base: float) -> "Solve":
        """y has a column for each function that shares this Gram matrix. `base` is l γ_A."""
        coef = Cholesky(gram.copy(), noise).apply(y.T).T
        values = gram @ coef
        weights = base / noise[:, None]
        objective = np.sum(weights * (y - values) ** 2) + base * np.vdot(coef, values)
        h = coef - (y - values) / noise[:, None]
        gap = base * np.sum(noise[:, None] * h**2)
        roots = np.sqrt(gram.diagonal())
        terms = np.abs(coef) + (np.abs(y) + np.outer(roots, roots @ np.abs(coef))) / noise[:, None]
        return cls(coef, objective, np.sum(weights * y**2), gap, np.sum(h**2), np.sum(terms**2))


class OutputBlock(ABC):
    """Outputs that are solved together, with the rows that have a label of any of them."""

    def __init__(self, mixture: MixtureTables, outputs: Indices) -> None:
        self.outputs = outputs
        self._mixture = mixture
        self._rows = np.flatnonzero(~np.isnan(mixture.y[:, outputs]).all(axis=1))
        self._points = mixture.table[mixture.rows[self._rows]]
        self._y = mixture.y[np.ix_(self._rows, outputs)]
        self._measures = mixture.measures.take(self._rows, outputs)
        self._terms: list[tuple[KernelDraws | GroupDraws, Array]] = []
        self._shared_noise = np.zeros((len(outputs),) * 2)
        """The covariance of the noise among labels with equal inputs."""
        for term in mixture.kernel.terms:
            assert isinstance(term, ScalarTerm)
            picks = 1.0 * (outputs[:, None] == term.outputs)
            coupling = picks @ term.coupling @ picks.T
            if term.is_noise:
                self._shared_noise += coupling * term.kernel.diagonal(self._points[:1])
            elif coupling.any():
                draws = KernelDraws(term.kernel, self._points, mixture.n_draws)
                self._terms.append((draws, coupling))
        self._group_terms = list(self._of_groups())
        self._terms += self._group_terms

    def _of_groups(self) -> Iterator[tuple[GroupDraws, Array]]:
        """A term for each target, or one that all classes share."""
        mixture = self._mixture
        groups = self._measures.groups
        owners = self.outputs % len(mixture.likelihoods)
        for owner in np.unique(owners).tolist():
            likelihood = mixture.likelihoods[owner]
            if likelihood and groups is not None:
                amplitude = likelihood.amplitude if isinstance(likelihood, Normal) else 1.0
                draws = GroupDraws(likelihood, mixture.cloud, self._points, groups)
                yield draws, np.diag(amplitude * (owners == owner))

    def group_shares(self) -> Array:
        """The variance between groups, beside that and the function's and the noise's."""
        between = self._between(self._points).mean(axis=(0, 1))
        new_groups = np.full(len(self._points), -1)
        function = self._latent(self._points, new_groups).var(axis=1).mean(axis=0)
        return np.asarray(between / (between + function + self._usual_noise()))

    def _between(self, x: Array) -> Array:
        """The variance that a new group adds, by draw, row and output."""
        each = (draws.between(x)[:, :, None] * b.diagonal() for draws, b in self._group_terms)
        return sum(each, np.zeros((self._mixture.n_draws, len(x), len(self.outputs))))

    def _usual_noise(self) -> Array | float:
        """The variance of a new label about the function, which has the median weight."""
        return self._mixture.noise / self._measures.median_weight

    @abstractmethod
    def solve(self) -> list[Solve]:
        """Fill in its part of the mixture's tables."""

    @abstractmethod
    def predict(self, x: Array, groups: Indices) -> Array: ...

    @abstractmethod
    def _systems(self) -> Iterator[tuple[Array, Array]]:
        """Each draw's Gram matrix of the labels, and their noise."""

    @cached_property
    def _roots(self) -> list[Array]:
        """For each draw, R with R Rᵀ = C⁻¹."""
        return [Cholesky(gram, noise).root for gram, noise in self._systems()]

    def _latent(self, x: Array, groups: Indices) -> Array:
        """Each draw's function, by draw, row and output."""
        return np.asarray(sum(expansion(x, groups) for expansion in self._expansions))

    @cached_property
    def _coef(self) -> Array:
        return self._mixture.coef[:, self._rows[:, None], self.outputs]

    @cached_property
    def _expansions(self) -> list[Callable[..., Array]]:
        return [draws.expansion(self._coef @ coupling) for draws, coupling in self._terms]

    def _require_memory(self, labels: int) -> None:
        what = f"Averaging over the kernel with {labels:,} labels"
        require_memory(MATRICES * labels**2, what, "Set likelihood to None.")
