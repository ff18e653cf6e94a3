"""The mixture of the draws' solves, from which a default model predicts.

Each draw has its own kernel, and turns the labels into Gaussian ones with a noise σ²_j each. Its
posterior mean minimises (2.14) under the squared loss, with the weight l γ_A / σ²_j on label j.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices
from lmv.frozen import rounded
from lmv.gp.blocks.base import OutputBlock, Solve
from lmv.gp.blocks.classes import ClassBlock
from lmv.gp.blocks.numbers import NumberBlock
from lmv.gp.blocks.tables import MixtureTables
from lmv.gp.labels import Normal, is_probit
from lmv.gp.predictive import Predictive
from lmv.linalg.threads import for_blocks
from lmv.progress import steps

_ROUNDS = 12
_SETTLED = 0.03


@dataclass(frozen=True, eq=False)
class Mixture(MixtureTables):
    def solved(self) -> tuple["Mixture", list[list[Solve]]]:
        """With its coefficients, and with each draw's solve on each set of related outputs."""
        mixture = replace(
            self,
            coef=np.zeros((self.n_draws, *self.y.shape)),
            deviations=np.zeros(self.n_draws),
            site_noises=np.zeros((self.n_draws, len(self.y))),
        )
        if self.measures.sides is not None:
            mixture = replace(mixture, limit_noises=np.zeros(mixture.coef.shape))
        return mixture, [block.solve() for block in steps(mixture._blocks, "Solving")]

    def calibrated(self) -> "Mixture":
        """With kernel and noise at the labels' size, since a given γ_A sets only their ratio.

        Groups, limits and known errors do not scale with them, so it may take several rounds.
        """
        mixture = self
        for _ in range(_ROUNDS):
            likelihoods = list(mixture.likelihoods)
            factors = [1.0]
            for block, solves in zip(mixture._blocks, mixture.solved()[1], strict=True):
                labels = np.count_nonzero(~np.isnan(self.y[:, block.outputs]))
                quadratic_form = np.mean([solve.objective for solve in solves]) / self.noise
                factors.append(rounded(quadratic_form / labels) or 1.0)
                for output in block.outputs.tolist():
                    if isinstance(normal := likelihoods[output], Normal):
                        likelihoods[output] = replace(
                            normal, amplitude=normal.amplitude / factors[-1]
                        )
            mixture = replace(mixture, likelihoods=tuple(likelihoods))
            if np.allclose(factors, 1, rtol=_SETTLED):
                break
        return mixture

    def with_labels(self, table: Array, y: Array, groups: Indices | None = None) -> "Mixture":
        """With these labels too, at the rows by which this table is longer. It is not solved."""
        rows = np.append(self.rows, np.arange(len(self.table), len(table)))
        measures = self.measures.followed_by(len(y), groups)
        labels = np.vstack([self.y, y])
        return replace(self, table=table, rows=rows, y=labels, added=len(y), measures=measures)

    def __call__(self, x: Array, groups: Indices | None = None) -> Array:
        """The mean label of each output, or the classes' decisions. No label gives 0.

        `groups` has each row's number among those of the labels, or −1 for a new one.
        """
        return self._by_block(x, groups, lambda block, *rows: block.predict(*rows))

    def scores(self, x: Array) -> Array:
        """The draws' mean function, in spreads of each output's warped labels."""
        return self._by_block(x, None, NumberBlock.scores)

    def sharpness(self, x: Array, groups: Indices | None = None) -> Array:
        """What multiplies each row's decisions: above 1 near the labels, and below far off."""
        return self._by_block(x, groups, ClassBlock.sharpness)

    def _by_block(self, x: Array, groups: Indices | None, values: Callable[..., Array]) -> Array:
        groups = _or_new(groups, x)
        outputs = np.zeros((len(x), self.y.shape[1]))
        width = max(len(self.rows), x.shape[1], self.n_draws * self.y.shape[1])

        def fill(part: slice) -> None:
            for block in self._blocks:
                outputs[part, block.outputs] = values(block, x[part], groups[part])

        for_blocks(fill, len(x), 4 * width, "Predicting")
        return outputs

    def predictive(self, x: Array, groups: Indices | None = None) -> list[Predictive | None]:
        """The distribution of a new label at these rows, for each output that has labels."""
        each: list[Predictive | None] = [None] * self.y.shape[1]
        for block in self._blocks:
            assert isinstance(block, NumberBlock)
            of_block = block.predictive(x, _or_new(groups, x))
            for output, predictive in zip(block.outputs, of_block, strict=True):
                each[output] = predictive
        return each

    def covariances(self, x: Array, groups: Indices | None, output: int) -> Array:
        """Of one output's warped function between these rows, by draw."""
        block = next(block for block in self._blocks if output in block.outputs)
        assert isinstance(block, NumberBlock)
        return block.covariances(x, _or_new(groups, x), block.outputs.tolist().index(output))

    def left_out_levels(self) -> Array:
        """For each label, the least level whose interval holds it when only it is hidden."""
        levels = np.full(self.y.shape, np.nan)
        for block in self._blocks:
            assert isinstance(block, NumberBlock)
            block.fill_left_out_levels(levels)
        return levels

    def group_shares(self) -> Array:
        """The share of each output's variance that lies between groups, after the warp."""
        shares = np.full(self.y.shape[1], np.nan)
        for block in self._blocks:
            shares[block.outputs] = block.group_shares()
        return shares

    @cached_property
    def _blocks(self) -> list[OutputBlock]:
        if is_probit(self.likelihoods):
            return [ClassBlock(self, np.arange(self.y.shape[1]))]
        groups = connected_components(self.kernel.links())[1]
        groups[[likelihood is None for likelihood in self.likelihoods]] = -1
        groups[np.isnan(self.y[: len(self.y) - self.added]).all(axis=0)] = -1
        return [
            NumberBlock(self, np.flatnonzero(groups == g)) for g in np.unique(groups[groups >= 0])
        ]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_blocks"}


def _or_new(groups: Indices | None, x: Array) -> Indices:
    return np.full(len(x), -1) if groups is None else groups
