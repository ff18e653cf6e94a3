"""The labels and their losses, as functions of the flat vector z of label components."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.losses import Loss
from lmv.losses.weighted import Weighted


@dataclass(frozen=True, eq=False)
class Group:
    """Terms that share a loss and a size. A term is a point, or a separable loss's component."""

    loss: Loss
    index: Indices
    """The components of each term, a row a term."""
    y: Array

    def __post_init__(self) -> None:
        y = self.y[:1]
        z = self.y[[[0], [0]]]
        loss = self.loss.unweighted
        shapes = np.shape(loss.value(y, z)), np.shape(loss.gradient(y, z))
        if shapes != (z.shape[:-1], z.shape):
            raise InputError(
                f"loss: {type(loss).__name__} returns the wrong shapes. Let `value` sum over "
                "the last axis alone, and `gradient` keep the shape of z."
            )

    def take(self, z: Array) -> Array:
        """The entries of z that belong to each term, with a row for each term."""
        # With the components apart in memory, NumPy's inner loops run over the many terms.
        return z.take(self.index.T, axis=-1).swapaxes(-1, -2)


class Labels:
    """The flat label components, each labelled point's number of them, and its loss.

    `count` is the l by which the summed losses are divided, by default the number of points.
    `guess` is a z from which one start is to set out. `weights` multiply each component's loss,
    and a loss that takes several components together has their mean.
    """

    def __init__(
        self,
        values: ArrayLike,
        sizes: ArrayLike,
        losses: Loss | Sequence[Loss],
        count: int | None = None,
        guess: Array | None = None,
        weights: Array | None = None,
    ) -> None:
        self.values: Array = np.asarray(values, dtype=np.float64)
        self.sizes: Indices = np.asarray(sizes, dtype=np.intp)
        self.losses = losses
        self.guess = guess
        self.count = len(self.sizes) if count is None else count
        self.weights = weights
        self.groups = _grouped(self.values, self.sizes, losses, weights)

    @property
    def size(self) -> int:
        return len(self.values)

    @cached_property
    def divisors(self) -> Any:
        """l over each component's weight, or l alone. It is the noise under the squared loss."""
        return self.count if self.weights is None else self.count / self.weights

    @property
    def convex(self) -> bool:
        return all(group.loss.convex for group in self.groups)

    @property
    def squared(self) -> bool:
        return all(group.loss.is_squared for group in self.groups)

    @property
    def smooth(self) -> bool:
        return all(group.loss.smooth for group in self.groups)

    @cached_property
    def floor(self) -> float:
        """A lower bound on the mean loss."""
        return sum(group.loss.floor * len(group.y) for group in self.groups) / self.count

    @cached_property
    def at_zero(self) -> float:
        """The mean loss of the zero function, which is its objective."""
        return float(self.mean(np.zeros(self.size)))

    def mean(self, z: Array) -> Array:
        """(1/l) Σ V_j(y_j, z_j)."""
        total = sum(g.loss.value(g.y, g.take(z)).sum(axis=-1) for g in self.groups)
        return np.asarray(total / self.count)

    def gradient(self, z: Array) -> Array:
        """∇V, which is not divided by l."""
        return self.gather([g.loss.gradient(g.y, g.take(z)) for g in self.groups])

    def hessians(self, z: Array) -> list[Array]:
        """The blocks of ∇²V, one array for each group."""
        return [g.loss.hessian(g.y, g.take(z)) for g in self.groups]

    def gather(self, parts: Sequence[Array]) -> Array:
        """Flat components from an array for each group, undoing `Group.take`."""
        flat = [part.swapaxes(-1, -2).reshape(*part.shape[:-2], -1) for part in parts]
        joined = flat[0] if len(flat) == 1 else np.concatenate(flat, axis=-1)
        return joined.take(self._places, axis=-1)

    def each(self, fact: Callable[[Group], ArrayLike]) -> Array:
        """A number for each component. `fact` gives one for a group, or one for each entry."""
        values = np.empty(self.size)
        for group in self.groups:
            values[group.index] = fact(group)
        return values

    def keep(self, kept: Mask) -> "Labels":
        """The labels with only these components, each with the weight that it has here."""
        sizes = np.add.reduceat(kept.astype(np.intp), np.cumsum(self.sizes) - self.sizes)
        points = np.flatnonzero(sizes)
        losses = self.losses
        kept_losses = losses if isinstance(losses, Loss) else [losses[j] for j in points.tolist()]
        guess = None if self.guess is None else self.guess[kept]
        weights = None if self.weights is None else self.weights[kept]
        return Labels(self.values[kept], sizes[points], kept_losses, self.count, guess, weights)

    def shifted(self, offsets: Array) -> "Labels":
        """The labels less these offsets."""
        values = self.values - offsets
        guess = None if self.guess is None else self.guess - offsets
        return Labels(values, self.sizes, self.losses, self.count, guess, self.weights)

    @cached_property
    def _places(self) -> Indices:
        """The position of each component once the groups' entries are concatenated."""
        return np.argsort(np.concatenate([g.index.T.ravel() for g in self.groups]), kind="stable")


def _grouped(
    values: Array, sizes: Indices, losses: Loss | Sequence[Loss], weights: Array | None
) -> list[Group]:
    """The terms, in groups that a loss can evaluate in one call."""
    offsets = np.cumsum(sizes) - sizes
    groups = []
    for loss, points in _points_by_loss(losses, len(sizes)):
        widths = sorted(set(sizes[points].tolist()))
        indices = [offsets[points & (sizes == d)][:, None] + np.arange(d) for d in widths]
        if loss.separable:
            indices = [np.concatenate([index.reshape(-1, 1) for index in indices])]
        for index in indices:
            used = (
                loss if weights is None else Weighted(loss, weights[index].mean(1, keepdims=True))
            )
            groups.append(Group(used, index, np.asfortranarray(values[index])))
    return groups


def _points_by_loss(losses: Loss | Sequence[Loss], points: int) -> Iterable[tuple[Loss, Mask]]:
    if isinstance(losses, Loss):
        return [(losses, np.ones(points, dtype=bool))]
    # A user's loss need not be hashable, so equal ones are found by comparing.
    distinct: list[Loss] = []
    kinds = np.empty(points, dtype=np.intp)
    for point, loss in enumerate(losses):
        if loss not in distinct:
            distinct.append(loss)
        kinds[point] = distinct.index(loss)
    return [(loss, kinds == kind) for kind, loss in enumerate(distinct)]
