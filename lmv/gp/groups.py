"""What the rows of a group share: a level, and slopes and a drift in the columns that vary in it.

    k(x, x') = [same group] · ((1, z) Σ (1, z')ᵀ + d e^−r) + z diag(m) z'ᵀ,    Σ = a aᵀ + diag(0, s)

z holds standard scores. The vector a lets a group's slopes go with its level, and d lets the group
drift from its line over the distance r. The last term is the groups' mean slope, without which the
population would lose the trend that each group keeps.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from lmv.arrays import Array, Indices
from lmv.frozen import Frozen, rounded
from lmv.gp.examples import Examples
from lmv.gp.labels import Likelihood
from lmv.gp.marginal import Pullback, Term
from lmv.gp.priors import LogNormal
from lmv.inputs.frames import ScoreFrame, drawn_in
from lmv.inputs.transform import InputTransform

# The priors of variances, beside labels of unit spread.
_LEVEL, _TREND, _DRIFT = LogNormal(-1.5, 2), LogNormal(-4, 2.5), LogNormal(-2, 2.5)
_MEAN_TREND = LogNormal(1, 2)  # wide, so that a straight trend is not left to the curved parts
# A few groups often lie closer together than new ones will. So the log variance of the levels
# expects this much more, over their number.
_FEW_GROUPS = 9.0
# In standard deviations. Stored models rest on these two.
_STRAIGHT = 8.0  # up to which a trend is followed
_DRIFT_SCALE = 2.0  # over which a drift is forgotten
_OF_CLASSES = 2.0  # what classes add to their logarithms, since the probit's noise is 1
_MOST_TRENDS = 32
_CONSTANT = 1e-6  # a variance within groups below this is rounding


def _features(cloud: InputTransform, x: Array, columns: Indices) -> Array:
    scores = drawn_in(cloud.part(ScoreFrame)(x)[:, columns], _STRAIGHT)
    return np.column_stack([np.ones(len(x)), scores])


def _drift(left: Array, right: Array) -> Array:
    """e^−r between two sets of features."""
    scale = _DRIFT_SCALE * np.sqrt(left.shape[1] - 1 or 1)
    return np.asarray(np.exp(-cdist(left, right) / scale))


class GroupTerm(Term):
    """Its variables are the log variances, and then how far each slope follows the level."""

    def __init__(self, examples: Examples) -> None:
        groups = examples.measures.groups
        assert groups is not None
        rows = examples.batches[0].rows
        self._columns = _varying_within(examples.cloud, examples.points[rows], groups[rows])
        count = len(self._columns)
        self._batches = []
        for rows, _ in examples.batches:
            features = _features(examples.cloud, examples.points[rows], self._columns)
            same = np.equal.outer(groups[rows], groups[rows])
            self._batches.append((features, same, same * _drift(features, features)))
        trends = (p._replace(mean=p.mean - np.log(count or 1)) for p in (_TREND, _MEAN_TREND))
        level = _LEVEL._replace(mean=_LEVEL.mean + _FEW_GROUPS / len(np.unique(groups)))
        prior = LogNormal(*np.repeat([level, *trends, _DRIFT], [1, count, count, 1], axis=0).T)
        self._variances = prior._replace(mean=prior.mean + _OF_CLASSES * examples.classes)
        self.size = 2 + 3 * count

    def _factors(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """a, the diagonal that is added to a aᵀ, m and d."""
        count = len(self._columns)
        variances, means, drift = np.split(self._variances(x[: 2 + 2 * count]), [1 + count, -1])
        loadings = np.sqrt(variances) * np.append(1, x[2 + 2 * count :])
        return loadings, np.append(0, variances[1:]), means, drift

    def add_to(self, covariance: Array, x: Array, batch: int) -> Pullback:
        features, same, near = self._batches[batch]
        scores = features[:, 1:]
        loadings, diagonal, means, drift = self._factors(x)
        covariance += same * (features @ _covariance(loadings, diagonal) @ features.T)
        covariance += scores * means @ scores.T + drift * near

        def pullback(cotangent: Array) -> Array:
            by_entry = features.T @ (cotangent * same) @ features
            by_loading = (by_entry + by_entry.T) @ loadings
            by_log = by_loading * loadings / 2 + by_entry.diagonal() * diagonal
            by_mean = means * np.sum(cotangent @ scores * scores, axis=0)
            by_log = np.concatenate([by_log, by_mean, drift * np.vdot(cotangent, near)])
            by_variance = by_log * self._variances.slope(x[: len(by_log)])
            return np.append(by_variance, (by_loading * np.sqrt(diagonal))[1:])

        return pullback

    def fields(self, draws: Array, count: int, unit: float) -> dict[str, Any]:
        """Those of a likelihood with `count` draws, in which the variance `unit` counts as 1."""
        factors = map(self._factors, draws)
        each = [(_covariance(a, diagonal), m, d[0]) for a, diagonal, m, d in factors]
        tables = [np.array(table) / unit for table in zip(*each, strict=True)]
        if count != len(draws):
            tables = [np.array([table.mean(axis=0)] * count) for table in tables]
        covariances, means, drifts = tables
        roots = rounded(np.linalg.cholesky(covariances))  # so that they stay semidefinite
        return {
            "group_covariance": Frozen(roots @ roots.mT),
            "trend_columns": Frozen(self._columns),
            "trend_variance": Frozen(rounded(means)),
            "group_drift": Frozen(rounded(drifts)),
        }


def _covariance(loadings: Array, diagonal: Array) -> Array:
    return np.asarray(np.outer(loadings, loadings) + np.diag(diagonal))


def _varying_within(cloud: InputTransform, x: Array, groups: Indices) -> Indices:
    """The columns that vary the most within groups."""
    z = cloud.part(ScoreFrame)(x)
    same = np.equal.outer(groups, groups)
    variances = np.mean((z - same @ z / same.sum(axis=1, keepdims=True)) ** 2, axis=0)
    most = np.argsort(-variances.astype(np.float32), kind="stable")[:_MOST_TRENDS]
    return np.sort(most[variances[most] > _CONSTANT])


class GroupDraws:
    """The groups' term draw by draw, between any rows and these centres, as in `KernelDraws`."""

    def __init__(
        self, likelihood: Likelihood, cloud: InputTransform, centres: Array, groups: Indices
    ) -> None:
        assert likelihood.group_covariance
        assert likelihood.trend_columns
        assert likelihood.trend_variance
        assert likelihood.group_drift
        self._covariances = likelihood.group_covariance.array
        self._columns = likelihood.trend_columns.array.astype(np.intp)
        self._means = np.pad(likelihood.trend_variance.array, [(0, 0), (1, 0)])[:, None]
        self._drifts = likelihood.group_drift.array
        self._cloud = cloud
        self._centres = centres
        self._groups = groups

    def on(self, x: Array, groups: Indices) -> "GroupDraws":
        """With these rows as its centres."""
        other = copy(self)
        other._centres = x
        other._groups = groups
        return other

    def _at(self, x: Array) -> Array:
        return _features(self._cloud, x, self._columns)

    def grams(self) -> Iterator[Array]:
        return self.matrices(self._centres, self._groups)

    def matrices(self, x: Array, groups: Indices) -> Iterator[Array]:
        same = np.equal.outer(groups, self._groups)
        left = self._at(x)
        right = self._at(self._centres)
        near = same * _drift(left, right)
        for covariance, means, drift in zip(
            self._covariances, self._means, self._drifts, strict=True
        ):
            yield same * (left @ covariance @ right.T) + drift * near + left * means @ right.T

    def diagonals(self, x: Array) -> Array:
        return np.asarray(self.between(x) + np.vecdot(self._at(x) ** 2, self._means))

    def between(self, x: Array) -> Array:
        """The variance between groups at these rows, by draw and row."""
        features = self._at(x)
        return np.asarray(np.vecdot(features @ self._covariances, features) + self._drifts[:, None])

    def expansion(self, coef: Array) -> Callable[..., Array]:
        """(x, groups) ↦ each draw's k(x, centres) @ coef."""
        slopes = (self._means * self._at(self._centres)).mT @ coef

        def values(x: Array, groups: Indices) -> Array:
            total = np.asarray(self._at(x) @ slopes)
            known = np.isin(groups, self._groups)
            if known.any():
                total[:, known] = list(map(np.matmul, self.matrices(x[known], groups[known]), coef))
            return total

        return values


def mean_group_gram(likelihood: Likelihood | None, examples: Examples, rows: Indices) -> Array:
    """The draws' mean matrix on some of the examples. It is 0 without groups."""
    groups = examples.measures.groups
    if likelihood is None or groups is None:
        return np.zeros((len(rows),) * 2)
    draws = GroupDraws(likelihood, examples.cloud, examples.points[rows], groups[rows])
    return np.asarray(sum(draws.grams()) / likelihood.n_draws)
