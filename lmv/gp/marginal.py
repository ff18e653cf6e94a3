"""The one marginal likelihood: that of a Gaussian process whose kernel is a sum of terms.

    C = Σ K_θ + diag(noise),    N = ½ tr(Yᵀ C⁻¹ Y) + (d/2) log det C,    ∂N = ⟨W, ∂C⟩

Under the squared loss, (2.14) gives the mean of that process. Each term and the likelihood have
variables whose prior is standard normal, which also scales them well.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from lmv.arrays import Array

JITTER = 1e-8
"""The least noise, as a share of the kernel's mean variance. It keeps C regular."""

Pullback = Callable[[Array], Array]
"""Turns the gradient by the entries of C's lower triangle into that by a term's variables."""


class Parametrised(ABC):
    """A term or a likelihood. It is built on some batches of labels, and has `size` variables."""

    size: int

    def starts(self, cube: Array) -> Array:
        """A start for each point of a hypercube. Column 0 is for scales, and 1 for the noise."""
        return np.zeros((len(cube), self.size))


class Term(Parametrised):
    @abstractmethod
    def add_to(self, covariance: Array, x: Array, batch: int) -> Pullback:
        """Add its matrix on one batch. Only the lower triangle is read."""


class Observed(NamedTuple):
    """Labels as Gaussian observations of the function."""

    y: Array
    noise: Array | float
    cost: float
    """What a change of variables adds to N."""
    pullback: Callable[[Array, Array, Array], Array]
    """From the gradients by y and by the noise, and C⁻¹'s diagonal, to that by its variables."""


class Observer(Parametrised):
    """A likelihood, as the marginal likelihood sees it."""

    @abstractmethod
    def observe(self, x: Array, batch: int) -> Observed: ...

    def begin(self) -> None:
        """Called once the chain has its start. From then on, an evaluation may update EP sites."""


class Marginal:
    """N on each batch, as a function of all parts' variables side by side."""

    def __init__(self, terms: Sequence[Term], observer: Observer) -> None:
        self.terms = terms
        self.observer = observer
        self.parts = [*terms, observer]
        ends = np.cumsum([0, *(part.size for part in self.parts)]).tolist()
        self.slices = [slice(start, stop) for start, stop in pairwise(ends)]
        self.size: int = ends[-1]

    def __call__(self, x: Array, batch: int) -> tuple[float, Array]:
        """N and its gradient."""
        *of_terms, of_observer = self.slices
        y, noise, cost, pullback = self.observer.observe(x[of_observer], batch)
        count, columns = y.shape
        covariance = np.zeros((count, count))
        pairs = zip(self.terms, of_terms, strict=True)
        pullbacks = [term.add_to(covariance, x[at], batch) for term, at in pairs]
        diagonal = covariance.ravel()[:: count + 1]
        diagonal += noise + JITTER / count * diagonal.sum()
        # LAPACK sees the transpose, and works in place. The other triangle ends as zeros.
        factor, failed = lapack.dpotrf(covariance.T, overwrite_a=True)
        if failed:
            return np.inf, np.zeros(self.size)
        cost += columns * np.log(diagonal).sum()
        coef = lapack.dpotrs(factor, y)[0]
        cost += np.vdot(coef, y) / 2
        inverse = lapack.dpotri(factor, overwrite_c=True)[0]
        precisions = diagonal.copy()
        # W = (d C⁻¹ − C⁻¹ Y Yᵀ C⁻¹) / 2, and an entry off the diagonal stands for two.
        cotangent = blas.dsyrk(-1.0, coef, float(columns), inverse, overwrite_c=True).T
        diagonal /= 2
        gradient = np.empty(self.size)
        gradient[of_observer] = pullback(coef, diagonal, precisions)
        diagonal += JITTER / count * diagonal.sum()
        for back, at in zip(pullbacks, of_terms, strict=True):
            gradient[at] = back(cotangent)
        return float(cost), gradient
