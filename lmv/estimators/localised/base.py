"""What `LocalisedRegressor` and the toy model share: the model that regions stand for."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from lmv.arrays import Array, NamedArrays
from lmv.estimators.gaps import Filler
from lmv.estimators.hilbert import HilbertEstimator
from lmv.estimators.labelled import Labelled
from lmv.estimators.localised.columns import Columns
from lmv.estimators.localised.layout import Layout
from lmv.estimators.localised.learning import learn_regions
from lmv.estimators.localised.regions import (
    Name,
    as_keywords,
    as_regions,
    is_per_output,
    position,
    tested,
)
from lmv.estimators.posed import Described, Posed, Preparation
from lmv.estimators.regressor import Regressor
from lmv.estimators.targets import Scaling, as_targets
from lmv.hilbert.model import HilbertModel
from lmv.hilbert.problem import Problem
from lmv.hilbert.sample import Sample
from lmv.hilbert.solve import search, solve
from lmv.inputs.frames import as_pandas
from lmv.kernels import Cells, OperatorKernel
from lmv.kernels.expansion import KernelExpansion
from lmv.kernels.operators import as_operator
from lmv.linalg.cache import Cache
from lmv.losses import Loss, as_loss
from lmv.rules import AUTO
from lmv.solution import Solution, Starts
from lmv.specs import as_plain


class RegionModel(Regressor[Preparation], HilbertEstimator):
    """One view, whose rows have the outputs of their region and NaN for the others."""

    kernel_keys = ()

    regions: Any
    inputs: Sequence[Name] | None
    kernels: Any
    method: str
    _columns: Columns

    @abstractmethod
    def _output_names(self, y: Any, rows: int) -> list[Name]: ...

    def region_columns(self) -> list[str]:
        return [str(name) for name in tested(as_regions(self.regions))]

    def prepare(self, X: Any) -> Preparation:
        columns = Columns.of(as_regions(self.regions), X, self.inputs)
        filler = Filler((rows := columns.read(X)).points)
        facts = {"_columns": columns, "_encoder": columns.encoder, "_filler": filler}
        facts |= columns.encoder.attributes
        return Preparation(replace(rows, points=filler(rows.points)), facts)

    def solve(self, prepared: Preparation, y: Any, earlier: Starts | None = None) -> Self:
        super().solve(prepared, y, earlier)
        self.solution_ = replace(self.solution_, coef=self.function_.coef)
        return self

    def problem(self, X: Any, y: Any) -> Problem:
        """The dense problem that `fit(X, y)` solves, for the targets as they are standardised."""
        self.check_params()
        own: RegionModel = clone(self)
        posed = own._pose_labels(own.prepare(X), y)
        return replace(posed.dense(), is_complex=posed.model.of_complex is not None)

    def search(self, prepared: Preparation, y: Any, starts: range) -> Starts:
        if self.method != "cube":
            return super().search(prepared, y, starts)
        posed = self._pose_labels(prepared, y)
        return search(posed.dense(), starts, posed.setting.seed, "cube", self.design)

    def cells(self, X: Any) -> Cells:
        """These rows as `function_` and its kernel take them, each with its own components."""
        check_is_fitted(self)
        return self._layout.cells(self._sample(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_is_fitted(self)
        regions = self._sample(X).regions
        y = as_targets(self._in_order(y), len(regions))
        self._layout.require_own(regions, y.reshape(len(y), -1))
        return super().score(X, y, sample_weight)

    def to_arrays(self) -> NamedArrays:
        own = {"correlation": self._correlation, "outputs": np.array(self.outputs_)}
        if self._learnt and self.learns(len(self.outputs_)):
            own["kernels"] = np.array([json.dumps(kernel.spec()) for kernel in self._kernels])
        return {"coef": self.function_.coef} | own | super().to_arrays()

    @property
    def _landmarks(self) -> int | str | None:
        return 0 if self.method == "cube" else self.landmarks

    def _read(self, X: Any) -> Sample:
        return self._columns.read(X)

    def _in_order(self, y: Any) -> Any:
        return _by_name(y, self.outputs_)

    def _losses(self) -> list[Loss]:
        shared = as_loss(self.loss)
        return [as_loss(region.loss or shared) for region in as_regions(self.regions).values()]

    def _encode(self, prepared: Preparation, y: Any) -> tuple[Array, Layout]:
        outputs = self._output_names(y, prepared.sample.rows)
        layout = prepared.cache(Layout, prepared.attributes["_columns"].regions, outputs)
        table = self._target_table(_by_name(y, outputs), prepared.sample.rows)
        layout.require_own(prepared.sample.regions, table)
        return table, layout

    def _operators(self) -> list[OperatorKernel]:
        specs = [self.kernels, *(region.kernels for region in as_regions(self.regions).values())]
        each = (own.values() if is_per_output(own) else [own] for own in specs if own is not None)
        return [as_operator(spec) for own in each for spec in own]

    def _given_with_points(
        self, sample: Sample, layout: Any
    ) -> Iterable[tuple[OperatorKernel, Array]]:
        for kernel, part in zip(self._given(layout), filter(len, layout.parts), strict=True):
            yield kernel, sample.points[0][layout.uses[:, part].any(axis=1)[sample.regions]]

    def _describe(
        self, prepared: Preparation, layout: Any, labelled: Labelled, learn: bool
    ) -> Described:
        sample, wishes = prepared.sample, self._wishes(prepared.sample, labelled, len(layout.names))
        given = self._given(layout, wishes.relation)
        correlation = np.eye(len(layout.names))
        if any(kernel.correlated for kernel in given):
            correlation = layout.correlation(labelled.correlation(self.correlation))
        self._correlation, chosen = correlation, {}
        kernels, noise = [own.stand_in() for own in given], None
        if learn and wishes.leave_a_choice(given):
            learning = sample, layout, given, labelled, wishes, prepared.cache
            kernels, noise = prepared.cache(learn_regions, *learning)
            chosen = layout.keywords(self.kernels, given, kernels)
            chosen |= {"coupling": None} if wishes.relation else {}
        model = prepared.cache(_model_of_regions, sample, layout, kernels, correlation)
        return Described(model, kernels, chosen, noise)

    def _given(self, layout: Layout, relation: bool = False) -> list[OperatorKernel]:
        unrelated = relation or AUTO.test(self.coupling)
        return layout.operators(self.kernels, None if unrelated else self.coupling)

    def _chosen_losses(self, losses: Sequence[Loss], chosen: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        regions = as_regions(self.regions).items()
        for (name, region), given, used in zip(regions, self._losses(), losses, strict=True):
            if used != given and region.loss:
                keys = found.get("regions") or chosen.get("regions") or as_keywords(self.regions)
                found["regions"] = keys | {name: keys[name] | {"loss": as_plain(used)}}
            elif used != given:
                found["loss"] = as_plain(used)
        return found

    def _stored(self, prepared: Preparation, arrays: NamedArrays) -> tuple[HilbertModel, Array]:
        layout = Layout(prepared.attributes["_columns"].regions, arrays["outputs"].tolist())
        learnt = [as_operator(json.loads(spec)) for spec in arrays.get("kernels", [])]
        self._correlation, kernels = arrays["correlation"], learnt or self._given(layout)
        self._kernels = kernels
        model = _model_of_regions(prepared.sample, layout, kernels, self._correlation)
        return model, model.unflatten(arrays["coef"])

    def _minimise(
        self, posed: Posed, cache: Cache, earlier: Starts | None
    ) -> tuple[Solution, Array]:
        if self.method != "cube":
            return super()._minimise(posed, cache, earlier)
        model, seed = posed.model, posed.setting.seed
        problem = posed.dense()
        solution = solve(problem, self.starts, seed, "cube", self.certify, earlier, self.design)
        coef, self.neighbor_recall_ = model.unflatten(solution.coef), 1.0
        return replace(solution, coef=coef), model.values(coef, model.sample)

    def _become(
        self, prepared: Preparation, model: HilbertModel, coef: Array, scaling: Scaling
    ) -> None:
        super()._become(prepared, model, coef, scaling)
        model, coef = model.of_complex or model, self._numbers(coef)
        self._layout = cast(Layout, model.combinations)
        cells = self._layout.cells(model.sample)
        self.function_ = KernelExpansion(model.kernels[0], cells, coef[model.exists])
        self.outputs_, self.components_ = self._layout.outputs, self._layout.names


def _by_name(y: Any, outputs: Sequence[Name]) -> Any:
    """A data frame's columns for these outputs, if it has any of them. Others go by position."""
    if not isinstance(y := as_pandas(y), pd.DataFrame) or not any(name in y for name in outputs):
        return y
    return y.iloc[:, [position(name, list(y), "y") for name in outputs]]


def _model_of_regions(
    sample: Sample, layout: Layout, operators: Sequence[OperatorKernel], correlation: Array
) -> HilbertModel:
    operators = list(map(sample.with_rows, operators))
    kernel = layout.kernel(operators, correlation).resolved(layout.cells(sample))
    return HilbertModel(sample, layout, [kernel], stationary=True)
