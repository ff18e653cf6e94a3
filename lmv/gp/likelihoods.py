"""What a label says of the function, while the kernel is learnt."""

from collections.abc import Sequence

import numpy as np

from lmv.arrays import Array, Indices
from lmv.frozen import Frozen, rounded
from lmv.gp.examples import Examples
from lmv.gp.labels import UNEVEN, Normal, uneven
from lmv.gp.marginal import Observed, Observer
from lmv.gp.priors import LogNormal
from lmv.gp.sites import LimitSites, ProbitSites
from lmv.linalg.compiled import compiled
from lmv.measures import PLAIN, Measures

NOISE = LogNormal(-3, 2.5)
"""The prior of the noise variance, beside labels of unit spread."""

_UNEVENNESS = LogNormal(-2, 0.7)  # by how much the log noise differs between rows
_POWER = 0.6, 0.5  # the mean and deviation of the warp's power, outside its plateau
_PLATEAU = 0.25  # half its width in prior deviations. There the power is exactly 1
_LEAST_POWER = 0.02
_SHIFT = 0.02  # of the labels' spread, which keeps the least of them from dominating a logarithm
_DEEPEST = 0.95  # spreads below 0, from which the least label rules out a warp


class GaussianNoise(Observer):
    """Labels of unit spread with one noise variance, and with the `measures` of each batch.

    That variance is the one of a well measured label, whose weight is `full_weight`.
    """

    size = 1

    def __init__(
        self,
        batches: Sequence[Array],
        prior: LogNormal = NOISE,
        measures: Sequence[Measures] = (),
        full_weight: float = 1.0,
    ) -> None:
        self._batches = batches
        self.measures = measures or [PLAIN] * len(batches)
        self.full_weight = full_weight
        self._factors = [full_weight / each.row_weights for each in self.measures]
        self._errors = [0.0 if m.errors is None else m.errors[:, 0] ** 2 for m in self.measures]
        self.noise = prior

    @classmethod
    def of(cls, examples: Examples) -> "GaussianNoise":
        batches = [batch.y for batch in examples.batches]
        return GaussianNoise(batches, NOISE, examples.batch_measures, examples.measures.full_weight)

    def observe(self, x: Array, batch: int) -> Observed:
        noise = self.noise(x) * self._factors[batch]

        def pullback(_by_y: Array, by_noise: Array, _precisions: Array) -> Array:
            return np.asarray(np.sum(by_noise * noise) * self.noise.slope(x))

        return Observed(self._batches[batch], noise + self._errors[batch], 0.0, pullback)

    def starts(self, cube: Array) -> Array:
        starts = super().starts(cube)
        starts[:, 0] = self.noise.variable(-0.5 - 4.5 * cube[:, 1])
        return starts


def _margin(y: Array) -> float | None:
    """How many spreads below the least label a warp starts, if these labels may have one."""
    spread = y.std()
    least = y.min() / spread
    if least > 0:
        return float(rounded(least + _SHIFT))
    if least < -_DEEPEST:
        return None
    # 0 has no logarithm, so it counts as less than the least label above it. As labels go below
    # 0, the margin widens until no power bends them.
    return float(rounded(_SHIFT + y[y > 0].min() / spread / 2 + least**2 / (1 + least)))


class Warped(GaussianNoise):
    """Labels that are Gaussian after a learnt power, with a log noise that is linear in the ranks.

    Its variables are the noise, the power, the noise's unevenness, and a slope for each column.
    `ranks` are those of each batch in these `columns`. Clearly negative labels rule out a warp.
    """

    def __init__(self, examples: Examples, columns: Indices, ranks: Sequence[Array]) -> None:
        batches = [batch.y for batch in examples.batches]
        super().__init__(batches, NOISE, examples.batch_measures, examples.measures.full_weight)
        self._log_factors = list(map(np.log, self._factors))
        self._columns = columns
        y = examples.y[examples.order, 0]
        self._margin = None if examples.is_constant else _margin(y)
        self._logs = None
        if self._margin:
            shift = self._margin * y.std() - y.min()
            labels = (examples.y[batch.rows, 0] for batch in examples.batches)
            self._logs = [np.log((part + shift) / (y.max() + shift)) for part in labels]
            self._error_unit = float(examples.moments[1][0] / (y.max() + shift))
            rows = examples.batches[0].rows
            self._shares = (
                np.ones(len(rows)) if examples.shares is None else examples.shares[rows, 0]
            )
            sides = (
                np.zeros(y.shape) if m.sides is None else m.sides
                for m, y in zip(self.measures, batches, strict=True)
            )
            self._uncensored = np.ravel(examples.measures.uncensored_moments(examples.y))
            self._exact = [1.0 * (part[:, 0] == 0) for part in sides]
        self._rank_centre = ranks[0].mean(axis=0)
        self._gain = np.sqrt(1 / (ranks[0].var(axis=0).sum() or 1))
        self._ranks = [np.ascontiguousarray(part - self._rank_centre) for part in ranks]
        self.size = 3 + len(columns)

    def normal(self, draws: Array, floors: Array) -> tuple[float, Normal]:
        """The usual noise, and the likelihood relative to it. `floors` are each draw's jitter."""
        slopes = rounded([self.slopes(x) for x in draws])
        exponents = uneven(slopes @ np.vstack(self._ranks).T)
        levels = self.noise(draws[:, 0])
        least = np.log(np.maximum(floors / levels, np.exp(exponents.min(axis=1))))
        limits = np.column_stack([least, np.maximum(least, exponents.max(axis=1))])
        usual = rounded(np.exp(np.mean(np.log(levels) + exponents.clip(*limits.T[:, :, None]).T)))
        return rounded(usual * self.full_weight), Normal(
            noise=Frozen(rounded(levels / usual)),
            columns=Frozen(self._columns),
            slopes=Frozen(slopes),
            offset=Frozen(rounded(slopes @ self._rank_centre)),
            limits=Frozen(rounded(limits)),
            power=Frozen(rounded([self.power(x)[0] for x in draws])),
            margin=self._margin or 1.0,
        )

    def slopes(self, x: Array) -> Array:
        return np.asarray(self._gain * _UNEVENNESS(x[2]) * x[3:])

    def power(self, x: Array) -> tuple[float, float]:
        """The power, and its derivative by its variable."""
        mean, deviation = _POWER
        offset = float(x[1]) - (1 - mean) / deviation - _PLATEAU
        if self._logs is None or abs(offset) <= _PLATEAU:
            return 1.0, 0.0
        power = 1 + deviation * (offset - np.copysign(_PLATEAU, offset))
        return (power, deviation) if power > _LEAST_POWER else (_LEAST_POWER, 0.0)

    def observe(self, x: Array, batch: int) -> Observed:
        ranks = self._ranks[batch]
        slopes = self.slopes(x)
        free = ranks @ slopes
        exponents = uneven(free)
        noise = np.exp(exponents + (self.noise.log(x[0]) + self._log_factors[batch]))
        errors = self._errors[batch]
        has_errors = self.measures[batch].errors is not None
        errors_change = None
        y = self._batches[batch]
        power, by_variable = self.power(x)
        cost = 0.0
        if self._logs is not None:
            y, change = np.empty((2, len(y), 1))
            logs = self._logs[batch]
            reference = self._logs[0], self._shares, self._uncensored
            cost, of_cost, spread, of_spread = _box_cox(
                logs, self._exact[batch], *reference, power, y, change
            )
            if has_errors:  # the warp's slope stretches them
                slope = power / spread * np.exp((power - 1) * logs)
                errors = errors * (self._error_unit * slope) ** 2
                errors_change = 2 * errors * (1 / power - of_spread + logs)

        def pullback(by_y: Array, by_noise: Array, _precisions: Array) -> Array:
            by_log = by_noise * noise
            by_slope = (by_log * (1 - exponents / UNEVEN) * (exponents > 1e-9 - UNEVEN)) @ ranks
            gradient = np.empty(self.size)
            gradient[0] = by_log.sum() * self.noise.slope(x[0])
            gradient[1] = by_variable and by_variable * (np.vdot(by_y, change) + of_cost)
            if errors_change is not None:
                gradient[1] += by_variable * (by_noise @ errors_change)
            gradient[2] = by_slope @ slopes * _UNEVENNESS.slope(x[2])
            gradient[3:] = by_slope * (self._gain * _UNEVENNESS(x[2]))
            return gradient

        return Observed(y, noise + errors if has_errors else noise, cost, pullback)


@compiled(
    "UniTuple(f8, 4)(f8[::1], f8[::1], f8[::1], f8[::1], f8[::1], f8, f8[:, ::1], f8[:, ::1])"
)
def _box_cox(
    logs: Array,
    exact: Array,
    reference: Array,
    shares: Array,
    uncensored: Array,
    power: float,
    y: Array,
    change: Array,
) -> tuple[float, float, float, float]:
    """Fill y with the powers, standardised as those of the `reference` with its `shares` would be.

    They are then moved and scaled by the `uncensored` mean and spread. `change` gets their
    derivative by the power. The result is minus the log Jacobian of the `exact` labels, its
    derivative, the spread that was divided by, and the derivative of its logarithm.
    """
    mean = mean_change = square = square_change = 0.0
    total = shares.sum()
    for i, log in enumerate(reference):
        value = np.expm1(power * log)
        mean += shares[i] * value / total
        square += shares[i] * value * value / total
        mean_change += shares[i] * log * (value + 1) / total
        square_change += shares[i] * log * (value + 1) * value / total
    spread = np.sqrt(square - mean * mean)
    log_spread_change = (square_change - mean * mean_change) / spread**2
    cost = cost_change = 0.0
    for i, log in enumerate(logs):
        value = np.expm1(power * log)
        y[i, 0] = (value - mean) / spread
        change[i, 0] = (log * (value + 1) - mean_change) / spread - y[i, 0] * log_spread_change
        y[i, 0] = (y[i, 0] - uncensored[0]) / uncensored[1]
        change[i, 0] /= uncensored[1]
        cost += exact[i] * (np.log(spread / power) - (power - 1) * log)
        cost_change += exact[i] * (log_spread_change - 1 / power - log)
    return cost, cost_change, spread * uncensored[1], log_spread_change


class Censored(Observer):
    """Another likelihood, of whose labels some are only limits. Each evaluation sweeps their sites.

    A site moves with its limit and adds to its label's noise, so the other's gradient holds.
    """

    def __init__(self, exact: GaussianNoise) -> None:
        self._exact = exact
        self._sites = [None if m.sides is None else LimitSites(m.sides) for m in exact.measures]
        self._sweeps = False
        self.size = exact.size

    def starts(self, cube: Array) -> Array:
        return self._exact.starts(cube)

    def begin(self) -> None:
        self._sweeps = True

    def observe(self, x: Array, batch: int) -> Observed:
        observed = self._exact.observe(x, batch)
        sites = self._sites[batch]
        if sites is None:
            return observed

        def pullback(coef: Array, by_noise: Array, precisions: Array) -> Array:
            if self._sweeps:
                sites.sweep(coef[sites.rows], precisions[sites.rows])
            return observed.pullback(coef, by_noise, precisions)

        return Observed(*sites.labels(observed.y, observed.noise), observed.cost, pullback)


def with_limits(observer: GaussianNoise) -> Observer:
    return Censored(observer) if any(m.sides is not None for m in observer.measures) else observer


class Classes(Observer):
    """The probit likelihood. Each evaluation is followed by one sweep of the sites."""

    size = 0

    def __init__(self, examples: Examples) -> None:
        self.full_weight = examples.measures.full_weight
        self._sites = [
            ProbitSites(np.sign(examples.y[batch.rows]), self.full_weight / measures.row_weights)
            for batch, measures in zip(examples.batches, examples.batch_measures, strict=True)
        ]

    def observe(self, x: Array, batch: int) -> Observed:
        sites = self._sites[batch]

        def pullback(coef: Array, _by_noise: Array, precisions: Array) -> Array:
            sites.sweep(coef, precisions)
            return x

        return Observed(sites.y, sites.noise, 0.0, pullback)
