"""The term of the hierarchical kernel: its priors, and its matrix with a pullback.

Each column has a weight, which its score, logarithm and rank share, and each of those frames has a
share. The weights' logarithms vary by a learnt τ, so few columns may matter or all.
"""

from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.frozen import Frozen, rounded
from lmv.gp.examples import Examples
from lmv.gp.marginal import Pullback, Term
from lmv.gp.priors import Hierarchy, LogNormal
from lmv.inputs.frames import PrincipalFrame, RankFrame, ScoreFrame
from lmv.kernels.hierarchical import COLUMN_FRAMES, Coordinates, Hierarchical, Placing
from lmv.kernels.loops import add_additive, add_materns, pull_additive, pull_materns
from lmv.kernels.radial import squared_distances

OWN_WEIGHTS = 64
"""So many columns have weights of their own. The others share one for each view."""

_COMPONENTS = 24
_LINEAR_UP_TO = 2.5  # standard deviations, or as far as the labelled rows reach
_WIDE = 2  # rows a column, with fewer of which a table is wide
_WAVES = 4  # cosines of a column's rank, by which it is screened
_RECURRING = 6  # values that a column must have for each to get a level of its own
_POOLED = 0.7  # what a pool's log weight expects beyond a column's, since screening favours those
_SCREENED = 3.0  # prior deviations by which a start favours the most promising column
_NEARLY_LINEAR = 0.01  # the share of the labels' variance that a linear law may leave
_SHUTTING = 10.0  # nats by which all curved parts shrink for each deviation of the gate below 0


class Priors(NamedTuple):
    smooth: LogNormal
    rough: LogNormal
    curves: LogNormal
    linear: LogNormal
    rate: LogNormal
    """Of the inverse squared length scale."""
    tau: LogNormal
    frames: LogNormal
    """Of the shares of the scores, logarithms, ranks and principal components."""
    levels: LogNormal
    views: LogNormal = LogNormal(0, 1.5)


FOR_NUMBERS = Priors(
    smooth=LogNormal(0, 2),
    rough=LogNormal(-3, 2),
    curves=LogNormal(-2.5, 2.5),
    linear=LogNormal(-1, 2.5),
    rate=LogNormal(0, 1.5),
    tau=LogNormal(0.2, 0.5),
    frames=LogNormal((0, 0, -1.5, -4), 2),
    levels=LogNormal(-4, 3),
)
FOR_CLASSES = Priors(
    smooth=LogNormal(2.5, 2),
    rough=LogNormal(0, 2.5),
    curves=LogNormal(2, 2.5),
    linear=LogNormal(2, 2.5),
    rate=LogNormal(0.6, 1.5),
    tau=LogNormal(0.3, 0.6),
    frames=LogNormal((0, -0.5, -0.5, -5), 2),
    levels=LogNormal(-3, 3),
)


class _Batch(NamedTuple):
    z: Array
    """The coordinates. A pool has those of its Gram matrix's root."""
    firsts: Indices
    """Where the coordinates of each weight begin."""
    counts: Indices
    additive: Array


class ColumnsTerm(Term):
    """Its first variable is a gate, which can shut all parts but the linear one at once."""

    def __init__(self, examples: Examples, priors: Priors) -> None:
        self._priors = priors
        dependence = _dependence(examples)
        self.placing = _placing(examples, dependence)
        self._promise = dependence[self.placing.columns]
        placed = [self.placing.coordinates(examples.points[rows]) for rows, _ in examples.batches]
        self._batches = list(map(_batch, placed))
        additive = self._batches[0].additive
        self.ranks = [batch.additive[:, 0].T for batch in self._batches]
        """Each batch's ranks in the columns that have weights of their own."""
        self._recurs = _recurs(additive[:, 3])
        # A gate that shuts too early seldom opens again, so only a nearly linear law has one.
        self._shutting = _SHUTTING * _is_nearly_linear(additive[:, 3].T, examples.batches[0].y)
        self._build(examples)

    def _build(self, examples: Examples) -> None:
        """The weights: both amplitudes, then `distance`, `linear`, `curves` and `levels`."""
        priors = self._priors
        placing = self.placing
        count = len(placing.columns)
        tree = Hierarchy()
        smooth, rough, curves, linear, self._rate, self._tau = map(tree.factors, priors[:6])
        # A pool stands in the hierarchy as one more column, whose variance is that of all of its.
        pools = placing.pools.array.astype(np.intp)
        variances = examples.cloud.part(ScoreFrame).variance
        firsts = np.append(placing.columns, np.unique(pools, return_index=True)[1][1:])
        sizes = np.append(variances[placing.columns], np.bincount(pools, variances)[1:]) + 1e-9
        of_views = tree.factors(priors.views, len(examples.widths))[examples.views[firsts]]
        expected = 2 * np.log(examples.view_balance(variances)[firsts])
        expected[count:] += _POOLED
        inputs = tree.factors(LogNormal(expected, 1), len(firsts), sizes, self._tau, of_views)
        self._columns, pooled = np.split(inputs, [count])
        spreads = _component_spreads(examples, placing.balance.array)[: placing.components]
        components = tree.factors(LogNormal(np.log(spreads) / 2, 1), len(spreads), 1, self._tau)
        owners = np.concatenate([np.tile(self._columns, COLUMN_FRAMES), components, pooled])

        def by_coordinate(amplitude: Indices) -> Indices:
            counts = [*[count] * COLUMN_FRAMES, len(components)]
            shares = tree.factors(priors.frames, len(counts), 1).repeat(counts)
            return _products(amplitude, owners, np.pad(shares, (0, len(pooled))))

        recurring = int(self._recurs.sum())
        each_level = priors.levels._replace(mean=priors.levels.mean - np.log(recurring or 1))
        levels = np.zeros(count, np.intp)
        levels[self._recurs] = tree.factors(each_level, recurring)
        bends = tree.factors(LogNormal(0, 1), count, sizes[:count] / sizes[:count].sum())
        parts = [_products(smooth), _products(rough), *map(by_coordinate, (self._rate, linear))]
        parts += [_products(curves, self._columns, bends), _products(levels)]
        self._weights = tree.weights(np.vstack(parts))
        ends = np.cumsum(list(map(len, parts))).tolist()
        self._slices = list(map(slice, [0, *ends], ends))
        self._curved = np.ones(ends[-1], bool)
        self._curved[ends[1] : ends[2] + count] = False
        self._curved[ends[3] - len(pooled) : ends[3]] = False
        self.size = tree.size

    def _values(self, x: Array) -> tuple[Array, Array]:
        weights, state = self._weights(x)
        weights[self._slices[-1]] *= self._recurs
        if self._shutting and x[0] < 0:
            weights[self._curved] *= np.exp(self._shutting * x[0])
        return weights, state

    def add_to(self, covariance: Array, x: Array, batch: int) -> Pullback:
        z, firsts, counts, additive = self._batches[batch]
        weights, state = self._values(x)
        curves, levels = (weights[at] for at in self._slices[4:])
        roots = np.sqrt(weights[2 : self._slices[3].stop]).reshape(2, 1, -1).repeat(counts, axis=2)
        scaled, features = z * roots
        covariance += features @ features.T
        inner = scaled @ scaled.T
        norms = inner.diagonal().copy()
        smooths, roughs = np.empty((2, len(z), len(z)))
        add_materns(covariance, inner, norms, norms, weights[0], weights[1], True, smooths, roughs)
        add_additive(covariance, additive, additive, curves, levels, True)

        def pullback(cotangent: Array) -> Array:
            amplitudes = pull_materns(cotangent, inner, smooths, roughs)
            forms = [np.einsum("ij,ij->j", matrix @ z, z) for matrix in (inner, cotangent)]
            by_coordinate = np.add.reduceat(forms, firsts, axis=1).ravel()
            by_column = pull_additive(cotangent, additive).ravel()
            by_weight = np.concatenate([amplitudes, by_coordinate, by_column])
            by_log = by_weight * weights
            gradient = self._weights.pullback(x, state, by_log)
            if self._shutting and x[0] < 0:
                gradient[0] = self._shutting * by_log[self._curved].sum()
            return gradient

        return pullback

    def starts(self, cube: Array) -> Array:
        """Their length scales go down to the distance between neighbours.

        Every second one favours the columns that explain the most by themselves.
        """
        starts = super().starts(cube)
        z, _, counts, _ = self._batches[-1]
        scaled = z * np.sqrt(self._values(starts[0])[0][self._slices[2]].repeat(counts))
        squares = squared_distances(scaled, scaled)
        nearest = np.median(np.where(squares > 0, squares, np.inf).min(axis=1))
        rate = self._priors.rate
        finest = np.clip(-np.log(nearest), 0, 20)
        starts[:, self._rate] = rate.variable(rate.mean + cube[:, :1] * finest)
        favours = _SCREENED * (self._promise / (self._promise.max() or 1)) ** 2
        starts[::2, self._columns] = favours - favours.mean()
        starts[::2, self._tau] = np.linspace(0.5, 2, len(starts[::2]))[:, None]
        return starts

    def kernel(self, draws: Array) -> Hierarchical:
        """The ordinary kernel that these draws stand for."""
        weights = rounded([self._values(np.ascontiguousarray(x))[0] for x in draws])
        smooth, rough, *tables = (weights[:, at] for at in self._slices)
        fields = map(Frozen, (smooth[:, 0], rough[:, 0], *tables))
        placing = self.placing
        places = placing.pools, placing.limits, placing.balance, placing.components
        return Hierarchical(*places, *fields, rows=placing.rows)


def _products(*factors: Indices) -> Indices:
    return np.column_stack(np.broadcast_arrays(*factors, *[0] * (4 - len(factors))))


def _batch(placed: Coordinates) -> _Batch:
    parts = [placed.single]
    for pool in placed.pools:
        values, vectors = np.linalg.eigh(pool @ pool.T)
        parts.append((vectors * np.sqrt(values.clip(0)))[:, -min(pool.shape) :])
    counts = np.array([*[1] * parts[0].shape[1], *(part.shape[1] for part in parts[1:])])
    return _Batch(np.hstack(parts), np.cumsum(counts) - counts, counts, placed.additive)


def _placing(examples: Examples, dependence: Array) -> Placing:
    cloud = examples.cloud
    frame = cloud.part(ScoreFrame)
    x = examples.points[np.unique(np.concatenate([rows for rows, _ in examples.batches]))]
    varying = np.flatnonzero(cloud.varies) if cloud.varies.any() else np.arange(1)
    if len(varying) > OWN_WEIGHTS:
        promise = frame.variance * dependence
        varying = np.sort(np.argsort(-promise.astype(np.float32), kind="stable")[:OWN_WEIGHTS])
    pools = examples.views + 1
    pools[varying] = 0
    pools = np.unique(pools, return_inverse=True)[1]
    limits = np.maximum(np.abs(frame(x)[:, varying]).max(axis=0), _LINEAR_UP_TO)
    balance = rounded(examples.view_balance(frame.variance) * np.sqrt(frame.variance))
    # A single column is its own component.
    components = len(_component_spreads(examples, balance)) if len(varying) > 1 else 0
    components = min(components, _COMPONENTS)
    return Placing(Frozen(pools), Frozen(rounded(limits)), Frozen(balance), components, rows=cloud)


def _dependence(examples: Examples) -> Array:
    """How much of the labels each column explains by itself, through a smooth curve."""
    total = np.zeros(examples.points.shape[1])
    for rows, y in examples.batches:
        ranks = examples.cloud.part(RankFrame)(examples.points[rows])
        y = y - y.mean(axis=0)
        for order in range(1, _WAVES + 1):
            wave = np.cos(np.pi * order * ranks)
            wave -= wave.mean(axis=0)
            total += np.sum((y.T @ wave) ** 2, axis=0) / (np.sum(wave**2, axis=0) + 1) / order
    return total


def _component_spreads(examples: Examples, balance: Array) -> Array:
    """Of the components that new rows have too. In a wide table, the others are single rows' noise.

    The threshold is that of Gavish and Donoho (2014), for noise of an unknown size.
    """
    cloud = examples.cloud
    rows = len(cloud.points)
    columns = int(cloud.varies.sum())
    spreads = cloud.part(PrincipalFrame, balance).component_spreads
    if rows >= _WIDE * columns or len(spreads) < min(rows - 1, columns, 128) / 2:
        return spreads
    shape = min(rows, columns) / max(rows, columns)
    return spreads[spreads > np.polyval([0.56, -0.95, 1.82, 1.43], shape) * np.median(spreads)]


def _is_nearly_linear(scores: Array, y: Array) -> bool:
    design = np.column_stack([np.ones(len(y)), scores])
    coef, _, rank, _ = np.linalg.lstsq(design, y)
    spare = len(y) - rank
    return bool(spare > 2 and np.sum((y - design @ coef) ** 2) < _NEARLY_LINEAR * spare)


def _recurs(columns: Array) -> Mask:
    """Flags the columns whose values may name groups: there are several, each on a few labels."""
    counts = np.array([len(np.unique(values)) for values in columns])
    return np.asarray((counts >= _RECURRING) & (2 * counts <= len(columns[0])))
