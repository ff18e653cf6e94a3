"""What any solve returns, and its status."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array, Indices, Mask, Rows
from lmv.history import kept_row

START_BLOCK = 64
"""Starts come in hypercubes of this many, so that more starts extend fewer."""

TIE = 1e-11
"""Objectives this close, relatively, differ by rounding alone."""

_SAME_BASIN = 1e-8


class Status(IntEnum):
    """How a start ended. Stores hold these codes, so none may ever change."""

    NOT_RUN = 0
    CONVERGED = 1
    MAX_ITERATIONS = 2
    STALLED = 3
    SADDLE = 4
    FAILED = 5


@dataclass(frozen=True, eq=False)
class Starts(Rows):
    """The outcome of every start, in start order. All else is found from these afterwards."""

    objective: Array
    residual: Array
    status: Indices
    iterations: Indices
    history: Array
    """The objective after each iteration, and NaN past the last. It is empty unless asked for."""
    start_point: Array
    """Where each start began: the values at the labels, or for Algorithm 1 the coefficients. It is
    empty unless the history is asked for."""

    @classmethod
    def single(
        cls, path: Sequence[float], residual: float, status: Status, start_point: ArrayLike = ()
    ) -> Self:
        """One start's outcome. `path` has the objective at the start and after each iteration."""
        return cls(
            objective=np.array([path[-1]]),
            residual=np.array([residual]),
            status=np.array([status]),
            iterations=np.array([len(path) - 1]),
            history=kept_row(path),
            start_point=kept_row(start_point),
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        longest = max(part.history.shape[1] for part in parts)
        if longest:
            widths = [((0, 0), (0, longest - part.history.shape[1])) for part in parts]
            parts = [
                replace(part, history=np.pad(part.history, width, constant_values=np.nan))
                for part, width in zip(parts, widths, strict=True)
            ]
        return super().join(parts)

    def __len__(self) -> int:
        return len(self.objective)

    @cached_property
    def converged(self) -> Mask:
        return np.asarray(self.status == int(Status.CONVERGED))

    @cached_property
    def accepted(self) -> Mask:
        """Remark 3.10: first-order optimal, with a smaller objective than the best so far.

        The remark also asks for a smaller residual. Converged residuals are all under the
        tolerance and count as equal, or rounding would decide.
        """
        values = np.where(self.converged, self.objective, np.inf)
        before = np.concatenate([[np.inf], np.minimum.accumulate(values)[:-1]])
        return self.converged & (values + TIE * np.abs(values) < before)

    @cached_property
    def best(self) -> int:
        """The last accepted start, unless one that did not converge ended clearly lower."""
        values = np.where(np.isnan(self.objective), np.inf, self.objective)
        lowest = int(np.argmin(values))
        accepted = np.flatnonzero(self.accepted)
        ceiling = values[lowest] + _basin_tolerance(values[lowest])
        if len(accepted) and values[accepted[-1]] <= ceiling:
            return int(accepted[-1])
        return lowest

    @cached_property
    def basin_sizes(self) -> Indices:
        """How many converged starts ended at each distinct objective, the lowest first."""
        return basin_sizes(self.objective[self.converged])

    @property
    def new_basin_chance(self) -> float:
        """The chance that one more start ends in a basin not yet seen.

        This is the Good–Turing estimate, with one added to each count so that it never
        claims certainty. It is an estimate and no proof.
        """
        sizes = self.basin_sizes
        return float((np.count_nonzero(sizes == 1) + 1) / (sizes.sum() + 1))


def basin_sizes(objectives: Array) -> Indices:
    """How often each distinct objective occurs, the lowest first."""
    values = np.sort(objectives)
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) > _basin_tolerance(values))
    return np.diff(firsts, append=len(values))


def certified_gap(objective: float, at_zero: float) -> float:
    """The gap at which a minimum counts as proved, in the objective's own unit."""
    return 1e-6 * max(abs(objective), 1e-3 * abs(at_zero))


def _basin_tolerance(objective: Array) -> Array:
    return _SAME_BASIN * np.abs(objective)


@dataclass(frozen=True, eq=False)
class Solution:
    """The best point found, and what has been proved about it."""

    coef: Array
    objective: float
    residual: float
    status: Status
    lower_bound: float
    """No coefficients give a smaller objective than this."""
    starts: Starts
    at_zero: float = 0.0
    """The objective of the coefficients 0."""

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    @property
    def gap(self) -> float:
        return self.objective - self.lower_bound

    @property
    def certified(self) -> bool:
        return bool(self.gap <= certified_gap(self.objective, self.at_zero))

    @property
    def basins(self) -> int:
        return len(self.starts.basin_sizes)
