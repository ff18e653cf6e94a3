"""What was learnt of how labels scatter about the function: the keyword `likelihood`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.frozen import Frozen, frozen, rounded
from lmv.gp.warp import Warp
from lmv.inputs.frames import RankFrame
from lmv.inputs.transform import InputTransform
from lmv.measures import PLAIN, Measures
from lmv.rules import AUTO, NONE, POSITIVE, Rule, as_float, is_list
from lmv.specs import Checked, Named, Registry, keyword

LIKELIHOODS: "Registry[Likelihood]" = Registry("likelihood")

UNEVEN = 5.0
"""The most by which a row's log noise differs from the usual one. Stored models rest on it."""

_MISFIT = "its lists do not fit together. Give them as `chosen_` has them."


def uneven(trend: Array) -> Array:
    """A log noise that follows this trend near 0. It levels off above, so no row is all noise.

    It is cut off below, where labels that tie would drive it to no noise at all.
    """
    return np.asarray(-UNEVEN * np.expm1(np.minimum(-trend / UNEVEN, np.log(2))))


@dataclass(frozen=True)
class Likelihood(Named, Checked):
    """Rows of a group share a level, and a slope in the standard scores of the `trend_columns`.

    For each draw, `group_covariance` has the covariance matrix of those numbers,
    `trend_variance` the variance of the slopes' means, and `group_drift` that of a group's drift.
    """

    group_covariance: Frozen | None = keyword(frozen(3), None, by_name=True)
    trend_columns: Frozen | None = keyword(frozen(1, 0), None, by_name=True)
    trend_variance: Frozen | None = keyword(frozen(2, 0), None, by_name=True)
    group_drift: Frozen | None = keyword(frozen(1, 0), None, by_name=True)

    _family = LIKELIHOODS

    def __post_init__(self) -> None:
        super().__post_init__()
        fields = self.group_covariance, self.trend_columns, self.trend_variance, self.group_drift
        shapes = [field.array.shape for field in fields if field]
        count = len(self.trend_columns.array) if self.trend_columns else 0
        draws = self.n_draws
        if shapes and shapes != [(draws, 1 + count, 1 + count), (count,), (draws, count), (draws,)]:
            raise InputError(_MISFIT)

    @property
    def n_draws(self) -> int:
        """0 if it is the same for any number of them."""
        return len(self.group_covariance.array) if self.group_covariance else 0

    def spec(self) -> Any:
        return LIKELIHOODS.describe(self)


@dataclass(frozen=True)
class Probit(Likelihood):
    """Each class against the rest is the sign of the function plus a noise of variance l γ_A."""

    name = "probit"


@dataclass(frozen=True)
class Normal(Likelihood):
    """One target, which is normal after a `Warp`. Each list has an entry for each draw.

    A label's noise variance is l γ_A · noise · exp(uneven(slopes · ranks − offset)), for its ranks
    in the `columns`. The exponent stays within the `limits` that it has on the labels. The warp
    starts `margin` spreads below the least label, and gives the labels the variance `amplitude`.
    So nothing here depends on their units.
    """

    noise: Frozen = keyword(frozen(1, 1e-300))
    columns: Frozen = keyword(frozen(1, 0))
    slopes: Frozen = keyword(frozen(2))
    offset: Frozen = keyword(frozen(1))
    limits: Frozen = keyword(frozen(2))
    power: Frozen = keyword(frozen(1, 1e-3))
    margin: float = keyword(as_float(POSITIVE), 1.0)
    amplitude: float = keyword(as_float(POSITIVE), 1.0)
    name = "normal"

    def __post_init__(self) -> None:
        super().__post_init__()
        shapes = [
            field.array.shape for field in (self.offset, self.power, self.slopes, self.limits)
        ]
        draws = self.n_draws
        if shapes != [(draws,), (draws,), (draws, len(self.columns.array)), (draws, 2)]:
            raise InputError(_MISFIT)

    @classmethod
    def even(cls, amplitude: float, draws: int) -> "Normal":
        """With no warp, and the same noise in all rows and draws."""
        ones = Frozen(np.ones(draws))
        slopes, offset, limits = (Frozen(np.zeros((draws, *shape))) for shape in ([0], [], [2]))
        return cls(ones, Frozen([]), slopes, offset, limits, ones, amplitude=amplitude)

    @property
    def n_draws(self) -> int:
        return len(self.noise.array)

    def warp(self, labels: Array, measures: Measures = PLAIN) -> Warp:
        """That of these labels, in which NaN is a gap. It makes tables with a row for each draw."""
        known = ~np.isnan(labels)
        shares = measures.take(known).shares(labels[known, None])
        warp = Warp.standardising(labels[known], self.power.array, self.margin, shares)
        offset, stretch = measures.uncensored_moments(labels[:, None])
        return warp._replace(
            centre=warp.centre + offset * warp.spread,
            spread=stretch * warp.spread / np.sqrt(self.amplitude),
        )

    def relative_noise(self, x: Array, cloud: InputTransform) -> Array:
        """The noise over l γ_A, by draw and row."""
        ranks = cloud.part(RankFrame).of_columns(x, self.columns.array.astype(np.intp).tolist())
        exponents = uneven(self.slopes.array @ ranks.T - self.offset.array[:, None])
        low, high = self.limits.array.T[:, :, None]
        return np.asarray(self.noise.array[:, None] * np.exp(exponents.clip(low, high)))

    def agreed(self) -> "Normal":
        """With the mean warp and slopes in all draws. The labels stay unbent if that may do."""
        powers = self.power.array
        unbent = abs(powers.mean() - 1) < 2 * powers.std()
        return replace(
            self,
            slopes=_mean_draw(self.slopes),
            offset=_mean_draw(self.offset),
            limits=_mean_draw(self.limits),
            power=Frozen(np.ones(self.n_draws)) if unbent else _mean_draw(self.power),
        )


def _mean_draw(draws: Frozen) -> Frozen:
    return Frozen(np.broadcast_to(rounded(draws.array.mean(axis=0)), draws.array.shape))


Likelihoods = Sequence[Likelihood | None]
"""One for all classes, or one for each target. A target without labels has None."""


def is_probit(likelihoods: Likelihoods) -> bool:
    return any(isinstance(likelihood, Probit) for likelihood in likelihoods)


def has_groups(likelihoods: Likelihoods) -> bool:
    return any(likelihood and likelihood.group_covariance for likelihood in likelihoods)


def as_likelihoods(given: Any) -> Likelihoods:
    each = (k if k is None or isinstance(k, Likelihood) else LIKELIHOODS.build(k) for k in given)
    return tuple(each)


LIKELIHOOD = AUTO | NONE | Rule(lambda v: is_list(v) and as_likelihoods(v), "what `chosen_` holds")
