"""Regression whose output is a curve: (2.14) with W = L² and K(x, x') = k(x, x') B.

B is the integral operator of a kernel b along the curve. A label is the curve at some positions,
so f(x)(t) = Σ k(x, x_j) b(t, t_s) a_js: the positions are outputs, and b couples them.
"""

import json
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from lmv.arrays import Array, Indices, Mask, NamedArrays
from lmv.errors import InputError, LimitError, within
from lmv.estimators.choice import Gamma
from lmv.estimators.curve_assessment import CurveAssessment
from lmv.estimators.labelled import Labelled
from lmv.estimators.multiview import inputs
from lmv.estimators.multiview.base import ViewModel, recipe_of, without_coupling
from lmv.estimators.posed import Described, Preparation
from lmv.estimators.positions import as_positions, positions_in
from lmv.estimators.regressor import Regressor
from lmv.estimators.targets import Scaling
from lmv.hilbert.model import Combinations, HilbertModel, Pattern
from lmv.hilbert.sample import Sample
from lmv.inputs.frames import as_pandas
from lmv.kernels import Constant, Gaussian, Kernel, Nugget, Separable, as_kernel
from lmv.kernels.base import KERNEL
from lmv.kernels.localised import LocalisedKernel, ScalarTerm
from lmv.learning.curves import USUAL, leading_scores, learn_curve
from lmv.learning.operator import USUAL_NOISE
from lmv.linalg.memory import require_memory
from lmv.linalg.pairs import paired
from lmv.losses import Squared
from lmv.rules import AUTO, FLAG, NON_NEGATIVE, NONE, POSITIVE, Rule, whole
from lmv.specs import as_plain, keyword
from lmv.uncertainty.covariance import Covariance, Places
from lmv.uncertainty.curves import CurveProcess
from lmv.uncertainty.process import Process

MOST_POSITIONS = 5000
"""The time grows as their cube."""

_GRID = NONE | Rule(lambda v: len(as_positions("its values", v)), "a list of positions")
_KERNELS = Rule(lambda v: list(map(as_kernel, inputs.listed(v))), "a kernel, or one for each view")
_OWN_SPREAD = 1.5  # of the log size of a curve's own part, about what the scores' noise says


class _Kernels(NamedTuple):
    across: list[Kernel]
    """For each view."""
    along: Kernel
    noise: float | None


@dataclass(eq=False, repr=False)
class FunctionalRegressor(Regressor[Preparation], ViewModel):
    """Learns a curve for each row, from curves that were seen on a grid with any gaps.

    y has a column for each position of `grid`. docs/curves.md describes the keywords.
    """

    grid: Any = keyword(_GRID, None)
    kernel: Any = keyword(_KERNELS, "auto")
    curve_kernel: Any = keyword(KERNEL, "auto")
    views: Any = keyword(inputs.VIEWS, None)
    gamma_a: Gamma = keyword(POSITIVE | AUTO, "auto")
    gamma_w: Gamma = keyword(NON_NEGATIVE | AUTO, "auto")
    gamma_b: float = keyword(NON_NEGATIVE, 0)
    neighbors: int | None = keyword(whole(1) | NONE, None)
    view_weights: Any = keyword(inputs.VIEW_WEIGHTS, None)
    graph: Any = keyword(inputs.GRAPHS, "auto")
    standardize_targets: bool = keyword(FLAG, True)

    name = "functional"
    per_setting = (
        *("grid", "curve_kernel", "graph", "neighbors", "gamma_b", "gamma_w", "gamma_a"),
        "standardize_targets",
    )
    kernel_keys = ("kernel", "curve_kernel")
    is_curve = True
    loss, starts, certify, random_state = Squared(), 1, False, None
    _at = cast("Array | None", None)
    _assessed_by = CurveAssessment

    def predict(
        self, X: Any, return_std: bool = False, known: Any = None, *, at: Any = None
    ) -> Any:
        """A column for each position `at`, or else for each of the grid."""
        return Regressor.predict(self.along(at), X, return_std, known)

    def predict_interval(
        self, X: Any, level: float = 0.9, known: Any = None, *, at: Any = None
    ) -> tuple[Any, Any]:
        return Regressor.predict_interval(self.along(at), X, level, known)

    def along(self, at: Any) -> Self:
        """The same fit, predicting at these positions."""
        check_is_fitted(self)
        if at is None:
            return self
        other, positions = copy(self), as_positions("at", at)
        require_memory(3 * len(positions) * len(self.grid_), "So many positions", "Ask for fewer.")
        other._at, other._flat, other._uninformed = positions, False, np.arange(0)
        return other

    @property
    def closed_form(self) -> bool:
        return False

    def learns(self, outputs: int) -> bool:
        return super().learns(outputs) or Separable(self.curve_kernel).needs_labels

    def facts(self) -> dict[str, float]:
        return {}

    def to_arrays(self) -> NamedArrays:
        along = np.array(json.dumps(self.curve_kernel_.spec()))
        return {"grid": self.grid_, "curve_kernel": along} | super().to_arrays()

    def _encode(self, prepared: Preparation, y: Any) -> tuple[Array, Combinations]:
        table = self._target_table(y, prepared.sample.rows)
        grid, count = self.grid, table.shape[1]
        if grid is None and isinstance(y := as_pandas(y), pd.DataFrame):
            grid = positions_in(list(y.columns))
        self.grid_ = np.arange(count, dtype="d") if grid is None else as_positions("grid", grid)
        if len(self.grid_) != count:
            raise InputError(
                f"grid: it has {len(self.grid_)} positions, and y has {count} columns. Give a row "
                "for each curve and a column for each position, with NaN for a gap."
            )
        if count > MOST_POSITIONS:
            raise LimitError(
                f"grid: it has {count:,} positions, and the limit is {MOST_POSITIONS:,}. Round "
                "them to a coarser grid. The model still predicts at any position."
            )
        return table, prepared.cache(Combinations.identity, count)

    def _describe(
        self, prepared: Preparation, combinations: Combinations, labelled: Labelled, learn: bool
    ) -> Described:
        cache, along = prepared.cache, as_kernel(self.curve_kernel)
        order = prepared.sample.order(labelled.rows)
        y = labelled.examples.y[np.searchsorted(labelled.rows, order)]
        y = y / (np.sqrt(np.nanmean(np.abs(y) ** 2)) or 1)
        with within("curve_kernel"):
            stand_in = (Gaussian() if along.is_open else along).resolved(self.grid_[:, None])
        scores = np.zeros((len(y), 1))
        if learn and super().learns(1):
            scores = cache(leading_scores, along, self.grid_, y)
        table = np.full((prepared.sample.rows, scores.shape[1]), np.nan, scores.dtype)
        table[order], outputs = scores, cache(Combinations.identity, scores.shape[1])
        told = cache(Labelled, prepared.sample, outputs, table, [self.loss], True, False)
        rows = super()._describe(prepared, outputs, told, learn)
        sample, chosen = rows.model.sample, dict(rows.chosen)
        found = _Kernels(list(map(without_coupling, rows.kernels)), stand_in, None)
        if learn and (self.learns(1) or AUTO.test(self.gamma_a)):
            free = all(as_kernel(own).is_open for own in inputs.listed(self.kernel))
            own = (rows.noise or USUAL_NOISE) if free else None
            found = cache(_learnt, sample, found.across, own, along, self.grid_, order, y)
            chosen |= {"curve_kernel": as_plain(found.along)} if found.along != along else {}
        kernels = [Separable(own) for own in found.across]
        if "kernel" in chosen:
            chosen["kernel"] = [recipe_of(sample, own, view) for view, own in enumerate(kernels)]
        model = cache(_model_of_curves, sample, combinations, found.across, found.along, self.grid_)
        return Described(model, kernels, chosen, found.noise, found.along)

    def _stored(self, prepared: Preparation, arrays: NamedArrays) -> tuple[HilbertModel, Array]:
        model, coef = super()._stored(prepared, arrays)
        self.grid_ = arrays["grid"]
        self._along = as_kernel(json.loads(arrays["curve_kernel"].item()))
        parts = list(map(without_coupling, self._kernels)), self._along, self.grid_
        return _model_of_curves(model.sample, model.combinations, *parts), coef

    def _become(
        self, prepared: Preparation, model: HilbertModel, coef: Array, scaling: Scaling
    ) -> None:
        super()._become(prepared, model, coef, scaling)
        assert self._along
        self.curve_kernel_: Kernel = self._along

    def _evaluate(self, model: HilbertModel, coef: Array, scaling: Scaling, at: Sample) -> Array:
        if self._at is None:
            return super()._evaluate(model, coef, scaling, at)
        weights = _across(model.sample, self.kernels_, coef.shape[2]).values(coef, at)
        values = self._numbers(weights) @ self.curve_kernel_(self.grid_, self._at)
        values = values * scaling.spread[0] + self._numbers(scaling.centre)[0]
        return paired(values) if self.is_complex else values

    def _process(self, model: HilbertModel, pattern: Pattern, values: Array, units: Array) -> Any:
        noise = self._setting.gamma_a * len(np.unique(pattern.rows))
        across, along = _across(model.sample, self.kernels_), self.curve_kernel_
        return CurveProcess((model, pattern, values, units), across, along, self.grid_, noise)

    def _deviations(self, process: Any, sample: Sample) -> Array:
        return super()._deviations(process if self._at is None else process.at(self._at), sample)

    def _pick(
        self, process: Process, sample: Sample, weights: Array, free: Mask, count: int
    ) -> tuple[Indices, Mask]:
        """Whole curves, by the process of their leading score."""
        rows, own = self.assessment.labelled.rows, self._model.sample
        curves = self._outputs_at(own.take(rows))
        scores = leading_scores(self.curve_kernel_, self.grid_, curves)[:, 0]
        process = Process(
            _across(own, self.kernels_), Pattern(rows, 0 * rows), scores, np.ones((1, 1))
        )
        weights, any_free = weights.mean(axis=1, keepdims=True), free.sum(axis=1, keepdims=True) > 0
        picks, _ = super()._pick(process, sample, weights, any_free, count)
        return picks, free[picks]


def _across(sample: Sample, kernels: Sequence[Kernel], outputs: int = 1) -> HilbertModel:
    """The model of the rows' kernel alone."""
    each = [Separable(own).localised(outputs) for own in kernels]
    return HilbertModel(sample, Combinations.identity(outputs), each)


def _model_of_curves(
    sample: Sample, outputs: Combinations, across: Sequence[Kernel], along: Kernel, grid: Array
) -> HilbertModel:
    coupling, every = along(grid), np.arange(len(grid))
    kernels = [LocalisedKernel((ScalarTerm(every, own, coupling),), len(grid)) for own in across]
    return HilbertModel(sample, outputs, kernels)


def _learnt(
    sample: Sample,
    across: list[Kernel],
    own: float | None,
    along: Kernel,
    grid: Array,
    order: Indices,
    y: Array,
) -> _Kernels:
    """With a guess at the size of each curve's `own` part, the kernel gains that and a mean."""
    parts, priors = [across], [USUAL]
    if own is not None:
        parts += [[Constant()] * sample.views, [Nugget()] * sample.views]
        priors += [USUAL, (np.log(own), _OWN_SPREAD)]  # type: ignore[list-item]
    models = [
        Covariance(_across(sample, kernels), np.zeros(1, np.intp), order) for kernels in parts
    ]

    def grams(rows: Indices) -> Array:
        turn = np.argsort(order[rows])
        at, back = Places(sample, order[rows][turn], 0 * rows), np.argsort(turn)
        return np.stack([model.matrix(at)[np.ix_(back, back)] for model in models])

    along, (size, *others), noise = learn_curve(along, grid, y, grams, np.array(priors))
    if own is None:
        return _Kernels(across, along, noise / size)

    def completed(kernel: Kernel) -> Kernel:
        if kernel.spans_views:
            return kernel.with_parts(completed)
        return as_kernel([size * kernel, others[0] * Constant(), others[1] * Nugget()])

    return _Kernels(list(map(completed, across)), along, noise)
