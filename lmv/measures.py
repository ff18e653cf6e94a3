"""How labels were measured: with which weights and errors, up to which limits, in which groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from lmv.arrays import Array, Indices
from lmv.linalg.cache import digest

# Stored models rest on these two.
_FULL = 0.8  # the quantile of the weights from which a label counts in full
_QUARTILES = 1.349  # the distance between those of a standard normal distribution


@dataclass(frozen=True, eq=False)
class Measures:
    """Each field has a row for each row of y, or is None if it would say nothing."""

    weights: Array | None = None
    """What divides each label's noise variance, in one column or in one for each output."""
    errors: Array | None = None
    """Each label's known standard error, or 0."""
    sides: Array | None = None
    """−1 where the true value is at most the label, 1 where it is at least that, and else 0."""
    groups: Indices | None = None
    """A number from 0 on for each row's group."""

    @cached_property
    def key(self) -> object:
        fields = self.weights, self.errors, self.sides, self.groups
        return tuple(None if field is None else digest(field) for field in fields)

    @property
    def needs_posterior(self) -> bool:
        """Whether they say more than a weight on each label's loss could."""
        return self.sides is not None or self.groups is not None

    def take(self, rows: Any = slice(None), outputs: Any = slice(None)) -> "Measures":
        def part(table: Array | None) -> Array | None:
            if table is None:
                return None
            cells = table[rows] if table.shape[1] == 1 else table[rows][:, outputs]
            return cells if cells.any() else None

        groups = None if self.groups is None else self.groups[rows]
        return Measures(part(self.weights), part(self.errors), part(self.sides), groups)

    def cells(self, rows: Indices, outputs: Indices) -> "Measures":
        """Those of these labels, as if they were one output's."""

        def column(table: Array | None) -> Array | None:
            return None if table is None else table[rows, outputs % table.shape[1], None]

        tables = column(self.weights), column(self.errors), column(self.sides)
        return Measures(*tables, self.take(rows).groups).take()

    def followed_by(self, count: int, groups: Indices | None) -> "Measures":
        """With so many more rows of exact labels, of the median weight."""

        def longer(table: Array | None, fill: Any = 0.0) -> Array | None:
            return (
                None if table is None else np.pad(table, [(0, count), (0, 0)], constant_values=fill)
            )

        tables = longer(self.weights, self.median_weight), longer(self.errors), longer(self.sides)
        if self.groups is None:
            return Measures(*tables)
        added = self.groups.max() + 1 + np.arange(count) if groups is None else groups
        return Measures(*tables, groups=np.append(self.groups, added))

    def with_errors_in(self, units: Array) -> "Measures":
        return self if self.errors is None else replace(self, errors=self.errors / units)

    @property
    def by_row(self) -> "Measures":
        """With one weight for each row, for labels that are put into other columns."""
        return self if self.weights is None else replace(self, weights=self.row_weights[:, None])

    @property
    def row_weights(self) -> Any:
        """One weight for each row, or 1 for all."""
        return 1.0 if self.weights is None else self.weights.mean(axis=1)

    @property
    def median_weight(self) -> float:
        """That which a new label is taken to have."""
        return float(np.median(self.row_weights))

    @property
    def full_weight(self) -> float:
        """That of a well measured label, which neither a few heavy nor many light ones decide."""
        return float(np.quantile(self.row_weights, _FULL))

    def shares(self, y: Array) -> Array | None:
        """How far each label counts towards its output's mean and spread, from 0 to 1."""
        if self.weights is None and self.errors is None:
            return None
        variances = np.ones(y.shape) * self.full_weight
        variances /= 1 if self.weights is None else self.weights
        if self.errors is not None:
            quartiles = np.nanquantile(
                np.where(np.isnan(y).all(axis=0), 0, y.real), [0.25, 0.75], 0
            )
            spreads = np.diff(quartiles, axis=0) / _QUARTILES
            variances += (self.errors / np.where(spreads > 0, spreads, np.inf)) ** 2
        return np.asarray(1 / np.maximum(variances, 1))

    def uncensored_moments(self, y: Array) -> tuple[Array, Array]:
        """The mean and spread of each output's true values, if its labels have 0 and 1.

        Limits in place of values crowd the labels together. This undoes that as for a normal law.
        """
        if self.sides is None:
            return np.zeros(y.shape[1]), np.ones(y.shape[1])
        known = ~np.isnan(y)
        counts = np.array([np.sum(known & (self.sides == side), axis=0) for side in (-1, 1)])
        tails = np.maximum(counts / (known.sum(axis=0) + 1), 1e-300)
        # Each tail is cut at this standard score, counted outwards.
        cuts = -ndtri(tails)
        densities = np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
        mean = np.diff(cuts * tails - densities, axis=0)[0]
        square = 1 + np.sum((cuts**2 - 1) * tails - cuts * densities, axis=0)
        spread = np.sqrt(square - mean**2)
        return -mean / spread, 1 / spread

    @property
    def columns(self) -> list[Any]:
        """All that tells two labels apart besides their inputs, values and groups."""
        fields = self.weights, self.errors, self.sides
        return [field for field in fields if field is not None]


PLAIN = Measures()
"""Of exact and independent labels that all count alike."""
