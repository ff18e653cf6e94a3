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
from lmv.rules import AUTO, NONE, POSITIVE, Rule, as_float, is_list
from lmv.specs import Checked, Named, Registry, keyword

LIKELIHOODS: "Registry[Likelihood]" = Registry("likelihood")

UNEVEN = 5.0
"""The most by which a row's log noise differs from the usual one. Stored models rest on it."""


def uneven(trend: Array) -> Array:
    """A log noise that follows this trend near 0. It levels off above, so no row is all noise.

    It is cut off below, where labels that tie would drive it to no noise at all.
    """
    return np.asarray(-UNEVEN * np.expm1(np.minimum(-trend / UNEVEN, np.log(2))))


class Likelihood(Named, Checked):
    _family = LIKELIHOODS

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
            raise InputError("its lists do not fit together. Give them as `chosen_` has them.")

    @property
    def n_draws(self) -> int:
        return len(self.noise.array)

    def warp(self, labels: Array) -> Warp:
        """That of these labels, in which NaN is a gap. It makes tables with a row for each draw."""
        warp = Warp.standardising(labels[~np.isnan(labels)], self.power.array, self.margin)
        return warp._replace(spread=warp.spread / np.sqrt(self.amplitude))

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


def as_likelihoods(given: Any) -> Likelihoods:
    each = (k if k is None or isinstance(k, Likelihood) else LIKELIHOODS.build(k) for k in given)
    return tuple(each)


LIKELIHOOD = AUTO | NONE | Rule(lambda v: is_list(v) and as_likelihoods(v), "what `chosen_` holds")
