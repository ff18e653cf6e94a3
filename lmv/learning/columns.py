"""The kernel of the columns: several candidates are fitted, and their mean is taken.

The mean predicts better than the best of them, since few labels cannot tell which that is.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Mask
from lmv.inputs.frames import COMPONENTS, PrincipalFrame
from lmv.kernels import Additive, Constant, Kernel, Linear, Mapped, Matern, as_kernel
from lmv.learning.candidate import Candidate, Terms, Values
from lmv.learning.evidence import as_noise, doubt, tidy
from lmv.learning.examples import Batch, Examples
from lmv.progress import steps


class Recipe(NamedTuple):
    onto: str
    nu: float
    spread: float
    """Of the columns' log weights."""
    power: float = 1.0
    """Of the principal components' spreads. Below 1 it whitens them, which suits spectra."""


FOR_NUMBERS = [
    *(Recipe("standard", nu, spread) for nu in (0.5, 2.5) for spread in (0, 1, 2)),
    *(Recipe("ranks", nu, spread) for nu in (0.5, 2.5) for spread in (1, 2)),
    *(Recipe("principal", 2.5, spread, 0.25) for spread in (0, 2)),
]
FOR_CLASSES = [
    *(Recipe("standard", nu, 0.5) for nu in (0.5, 2.5)),
    *(Recipe("principal", 2.5, 0.5, power) for power in (1, 0.25)),
]
"""A class says less than a number, so weights that range as widely would fit chance."""

_NOISE = {False: (-3.0, 3.0), True: (-2.5, 3.0)}  # priors of log σ², for numbers and classes
_RADIUS = 0.1  # the weight of the distance from the centre, which tells a wide class from a narrow
_TEMPER = 0.7  # times √labels: the nats by which chance alone parts two candidates
_NEGLIGIBLE = 0.05  # of the best candidate's share
_FIRST_ROUND = 125  # rows of a batch on which every candidate is fitted, where there are more
_FINALISTS = 3
_LEAST_GAIN, _CLEAR_GAIN = 0.1, 3  # nats
_WIDE = 2  # rows a column, with fewer of which a table is wide
_UNIFORM = 12**0.5  # gives ranks a spread of 1


class Learnt(NamedTuple):
    kernel: Kernel
    noise: float
    """The variance that goes with the kernel."""
    gain: float = 0.0
    """The nats by which it explains the labels better than noise does."""


class Frame:
    """The coordinates of one recipe."""

    def __init__(self, examples: Examples, onto: str, power: float) -> None:
        self.examples, self.onto, cloud = examples, onto, examples.cloud
        self._balance = examples.balance(cloud.varies * 1.0)
        self.views, self.base = examples.views, cloud.varies * np.square(self._balance or 1.0)
        self.gains = np.full(len(self.base), _UNIFORM if onto == "ranks" else 1.0)
        if onto == "principal":
            weights = np.array(self._balance or np.ones(len(self.base)))
            spreads = cloud.part(PrincipalFrame, weights).component_spreads
            lasting = _lasting(spreads, len(cloud.points), int(cloud.varies.sum()))
            spreads = spreads**power
            self.gains = spreads / np.sqrt(np.mean(spreads[: max(lasting.sum(), 1)] ** 2))
            self.views, self.base = np.zeros(len(spreads), np.intp), 1.0 * lasting
        self.base = self.base / (self.base.sum() or 1)
        self.additive = len(self.base) <= COMPONENTS
        self.axes = "principal" if onto == "principal" else "standard"
        """On which the linear and the additive part act."""

    def mapped(self, onto: str, kernel: Kernel) -> Mapped:
        weights = self._balance if onto in ("principal", "radius") else None
        return Mapped(onto, kernel, weights)

    def _at(self, x: Array, onto: str, then: str | None = None) -> Array:
        first = replace(self.mapped(onto, Constant()), rows=self.examples.cloud)
        z = first.coordinates(x)
        return Mapped(then, Constant(), rows=first.image()).coordinates(z) if then else z

    def terms(self, batch: Batch) -> Terms:
        x = self.examples.points[batch.rows]
        z = features = trend = self._at(x, self.axes) * self.slopes
        fixed = np.ones((len(x), len(x)))
        if self.additive or self.onto != self.axes:
            z = self._at(x, self.onto) * self.gains
            z -= z.mean(axis=0)
        if self.additive:
            rotated = self.onto == "principal"
            ranks = self._at(x, "principal", "ranks") if rotated else self._at(x, "ranks")
            features = np.hstack([trend, Additive((1.0,) * len(self.base)).features(ranks)])
        if self.examples.classes:
            radius = self._at(x, "radius", "standard")
            fixed += _RADIUS * radius @ radius.T
        return Terms(z, features, fixed, batch.y)

    @property
    def slopes(self) -> Array:
        return self.gains if self.onto == "principal" else np.ones(len(self.gains))


def _lasting(spreads: Array, rows: int, columns: int) -> Mask:
    """The components that new rows have too. In a wide table, the others are single rows' noise.

    The threshold is that of Gavish and Donoho (2014), for noise of an unknown size.
    """
    if rows >= _WIDE * columns or len(spreads) < min(rows - 1, columns, COMPONENTS) / 2:
        return np.ones(len(spreads), dtype=bool)
    shape = min(rows, columns) / max(rows, columns)
    return np.asarray(spreads > np.polyval([0.56, -0.95, 1.82, 1.43], shape) * np.median(spreads))


class FittedCandidate(NamedTuple):
    frame: Frame
    candidate: Candidate
    x: Array
    cost: float

    @property
    def values(self) -> Values:
        return self.candidate.values(self.x)


def learn_columns(examples: Examples, recipes: Sequence[Recipe] = ()) -> Learnt:
    """For labels of unit spread."""
    recipes = recipes or (FOR_CLASSES if examples.classes else FOR_NUMBERS)
    if examples.points.shape[1] == 1:  # it has no weight, and is its own component
        recipes = list(
            dict.fromkeys(r._replace(spread=0) for r in recipes if r.onto != "principal")
        )
    frames = {key: Frame(examples, *key) for key in {(r.onto, r.power): 0 for r in recipes}}
    recipes = [r for r in recipes if r.onto != "principal" or frames[r.onto, r.power].base.any()]
    batches = examples.batches
    few = len(batches) == 1 or all(len(batch.rows) <= _FIRST_ROUND for batch in batches)
    first = batches if few else [_thinned(examples, batch) for batch in batches[:2]]
    terms = {frame: list(map(frame.terms, first)) for frame in frames.values()}
    fits = []
    for recipe in steps(recipes, "Learning the kernel"):
        frame, noise = frames[recipe.onto, recipe.power], _NOISE[examples.classes]
        candidate = Candidate(recipe.nu, recipe.spread, frame.base, frame.views, noise)
        found = candidate.fit(terms[frame], candidate.start(terms[frame]))
        fits.append(FittedCandidate(frame, candidate, *found))
    if not few:
        finalists = sorted(fits, key=lambda fit: fit.cost)[:_FINALISTS]
        fits = [
            FittedCandidate(frame, own, *own.fit(list(map(frame.terms, batches)), x, 25))
            for frame, own, x, _ in finalists
        ]
    costs = np.array([fit.cost for fit in fits])
    chance = _TEMPER * np.sqrt(sum(len(b.y) for b in batches)) * max(b.y.shape[1] for b in batches)
    shares = np.exp((costs.min() - costs) / chance)
    shares[shares < _NEGLIGIBLE] = 0
    shares /= shares.sum()
    kernel = _mean([(share, fit) for share, fit in zip(shares, fits, strict=True) if share])
    noise = shares @ [fit.values.noise for fit in fits]
    gain = sum(as_noise(y) for _, y in batches) - costs.min()
    noise += 0 if examples.classes else doubt(gain)
    return Learnt(kernel.on(examples.cloud), tidy(noise), gain)


def relevance(view: Examples) -> float:
    """From near 0, for columns that say nothing of the labels by themselves, to 1."""
    gain = learn_columns(view, [Recipe("standard", 2.5, 0)]).gain
    return float(tidy(-np.expm1(-(max(gain, 0) + _LEAST_GAIN) / _CLEAR_GAIN)))


def _thinned(examples: Examples, batch: Batch) -> Batch:
    turns = np.argsort(examples.order)[batch.rows]
    kept = np.argsort(turns)[:_FIRST_ROUND]
    return Batch(batch.rows[kept], batch.y[kept])


def _mean(fits: Sequence[tuple[float, FittedCandidate]]) -> Kernel:
    """The candidates' weighted mean. Their additive parts become one, as do their linear ones."""
    parts: dict[str, list[Kernel]] = {}
    additive: dict[str, Array] = {}
    linear: dict[str, Array] = {}
    for share, fit in fits:
        frame, now = fit.frame, fit.values
        scale = tidy(1 / frame.gains / np.sqrt(now.rate * now.weights))
        rough = tidy(share * now.rough) * Matern(scale, fit.candidate.nu)
        parts.setdefault(frame.onto, []).append(rough)
        weights, axes = share * now.weights, frame.axes
        linear[axes] = linear.get(axes, 0) + now.linear * weights * frame.slopes**2
        if frame.additive:
            additive[axes] = additive.get(axes, 0) + now.additive * weights
    for axes, weights in linear.items():
        parts.setdefault(axes, []).append(Linear(tidy(weights**-0.5)))
    if "standard" in additive:
        parts.setdefault("ranks", []).append(Additive(tidy(additive["standard"])))
    if "principal" in additive:
        parts["principal"].append(Mapped("ranks", Additive(tidy(additive["principal"]))))
    if frame.examples.classes:
        parts["radius"] = [Mapped("standard", _RADIUS * Linear(1))]
    return as_kernel([Constant(), *(frame.mapped(o, as_kernel(own)) for o, own in parts.items())])
