"""The terms of kernels that are given: with an amplitude to learn, or with their scales too."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from lmv.arrays import Array
from lmv.gp.marginal import Pullback, Term
from lmv.gp.priors import LogNormal

_STEP = 1e-5  # by which a logarithm is moved, to difference any kernel's matrix


class FixedTerm(Term):
    """Σ s_m K_m. Each batch has a stack of the K_m, and each s_m has its prior."""

    def __init__(self, stacks: Sequence[Array], priors: Sequence[LogNormal]) -> None:
        self._stacks = [stack.reshape(len(stack), -1) for stack in stacks]
        self.amplitudes = LogNormal(*np.transpose(priors))
        self.size = len(priors)

    def add_to(self, covariance: Array, x: Array, batch: int) -> Pullback:
        stack = self._stacks[batch]
        amplitudes = self.amplitudes(x)
        covariance += (amplitudes @ stack).reshape(covariance.shape)
        return lambda cotangent: stack @ cotangent.ravel() * amplitudes * self.amplitudes.slope(x)


class ConstantTerm(Term):
    """The labels' mean is uncertain too. This variance of it is fixed."""

    size = 0

    def __init__(self, variance: float = 1.0) -> None:
        self._variance = variance

    def add_to(self, covariance: Array, x: Array, batch: int) -> Pullback:
        covariance += self._variance
        return lambda _: x


class KnownTerm(Term):
    """A matrix for each batch, of which nothing is left to learn."""

    size = 0

    def __init__(self, matrices: Sequence[Array]) -> None:
        self._matrices = matrices

    def add_to(self, covariance: Array, x: Array, batch: int) -> Pullback:
        covariance += self._matrices[batch]
        return lambda _: x


class DifferencedTerm(Term):
    """An amplitude times any matrix of a few positive values, such as a named kernel's scales.

    The amplitude's prior comes first. Starts reach from each prior's mean to the logs in `finest`.
    """

    def __init__(self, priors: Sequence[LogNormal], finest: Array) -> None:
        self._finest = finest
        self.values = LogNormal(*np.transpose(priors))
        self.size = len(priors)

    @abstractmethod
    def matrix(self, values: Array, batch: int) -> Array: ...

    def add_to(self, covariance: Array, x: Array, batch: int) -> Pullback:
        values = self.values(x)
        matrix = self.matrix(values[1:], batch)
        covariance += values[0] * matrix

        def pullback(cotangent: Array) -> Array:
            steps = np.exp(_STEP * np.eye(len(x) - 1))
            changes = [(self.matrix(values[1:] * step, batch) - matrix) / _STEP for step in steps]
            by_log = np.array([np.vdot(cotangent, change) for change in (matrix, *changes)])
            return np.asarray(values[0] * by_log * self.values.slope(x))

        return pullback

    def starts(self, cube: Array) -> Array:
        return np.asarray(cube[:, :1] * self.values.variable(self._finest))
