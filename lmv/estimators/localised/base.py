"""What `LocalisedRegressor` and the toy model share: all but their K, M and γ."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lmv.arrays import Array, Indices, NamedArrays
from lmv.estimators.base import LOSS, Model
from lmv.estimators.localised.data import Labelled, RegionData, by_name
from lmv.estimators.localised.layout import Layout
from lmv.estimators.targets import Scaling, as_targets, score_known
from lmv.hilbert.localised.assembly import Assembly
from lmv.hilbert.localised.function import KernelExpansion
from lmv.hilbert.problem import Problem
from lmv.hilbert.reduction import Reduction
from lmv.hilbert.solve import CERTIFY, METHOD, STARTS, search, search_reduced, solve, solve_reduced
from lmv.hilbert.validation import held_out
from lmv.kernels import Cells, Kernel
from lmv.kernels.localised import LocalisedKernel
from lmv.losses import Loss, Squared, as_loss
from lmv.rules import NONE, Rule, whole
from lmv.solution import Starts

SOLVER_RULES: Mapping[str, Rule] = {
    "random_state": whole(0) | NONE,
    "loss": LOSS,
    "method": METHOD,
    "certify": CERTIFY,
    "starts": STARTS,
}


@dataclass(frozen=True, eq=False)
class Posed:
    """The problem (2.14), with K and M still in blocks."""

    data: RegionData
    labelled: Labelled
    assembly: Assembly
    gamma_a: float
    gamma_i: float

    def reduction(self) -> Reduction:
        return self.data.reduction(self.assembly, self.labelled, self.gamma_a, self.gamma_i)

    def problem(self) -> Problem:
        blocks = self.assembly.gram, self.assembly.manifold, self.labelled.picks
        return Problem(*blocks, self.labelled.labels, self.gamma_a, self.gamma_i)


class RegionModel(RegressorMixin, Model[RegionData]):  # type: ignore[misc]
    """A regressor whose rows have the outputs of their region."""

    kernel_keys = ()

    loss: Any
    starts: int
    method: str
    certify: Any
    random_state: int | None

    @abstractmethod
    def _pose(self, data: RegionData, y: Any) -> Posed:
        """The problem for these labels, with what "auto" stands for chosen."""

    @abstractmethod
    def _kernel(self, data: RegionData, layout: Layout, correlation: Array) -> LocalisedKernel:
        """The resolved kernel."""

    def _losses(self) -> list[Loss]:
        return [as_loss(self.loss)]

    def _chosen(self, posed: Posed) -> dict[str, float | str]:
        return {}

    def check_data(self, prepared: RegionData, y: Any) -> None:
        posed = self._pose(prepared, y)
        posed.assembly.require_room(posed.labelled.picks)

    def solve(self, prepared: RegionData, y: Any, earlier: Starts | None = None) -> Self:
        posed, seed = self._pose(prepared, y), self.random_state or 0
        labelled, assembly = posed.labelled, posed.assembly
        options: dict[str, Any]
        options = {"starts": self.starts, "seed": seed, "certify": self.certify, "earlier": earlier}
        if self.method == "cube":
            self.solution_ = solve(posed.problem(), method="cube", **options)
        else:
            self.solution_ = solve_reduced(posed.reduction(), labelled.labels, **options)
        function = KernelExpansion(assembly.kernel, assembly.cells, self.solution_.coef)
        self._become(prepared, labelled.layout, function, labelled.scaling)
        self._correlation, self._flat = labelled.correlation, labelled.flat
        self.chosen_ = self._chosen(posed)
        self.transduction_ = self._outputs(prepared.homes, assembly.values(function.coef))
        self._warn_unless_converged()
        return self

    def problem(self, X: Any, y: Any) -> Problem:
        """The dense problem that `fit(X, y)` solves, for the targets as they are standardised."""
        self.check_params()
        return self._pose(self.prepare(X), y).problem()

    @property
    def convex(self) -> bool:
        return all(loss.convex for loss in self._losses())

    def search(self, prepared: RegionData, y: Any, starts: range) -> Starts:
        posed, seed = self._pose(prepared, y), self.random_state or 0
        if self.method == "cube":
            return search(posed.problem(), starts, seed, "cube")
        return search_reduced(posed.reduction(), posed.labelled.labels, starts, seed)

    @property
    def closed_form(self) -> bool:
        return all(type(loss) is Squared for loss in self._losses())

    def held_out(self, prepared: RegionData, y: Any, folds: Indices) -> Array:
        posed = self._pose(prepared, y)
        labelled = posed.labelled
        own = np.reshape(folds, labelled.known.shape)[labelled.known]
        seed = self.random_state or 0
        z = held_out(
            posed.reduction(),
            labelled.labels,
            own,
            labelled.centres(),
            starts=self.starts,
            seed=seed,
        )
        return labelled.table(z).reshape(np.shape(folds))

    def predict(self, X: Any) -> Array:
        """Each row's own outputs, with NaN for those that its region does not have."""
        check_is_fitted(self)
        points, homes = self._columns.read(X)
        return self._outputs(homes, self.function_(self._layout.cells(points, homes)))

    def cells(self, X: Any) -> Cells:
        """These rows as `function_` and its kernel take them, each with its own components."""
        check_is_fitted(self)
        return self._layout.cells(*self._columns.read(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the labels that y has, averaged over the outputs."""
        predicted = self.predict(X)
        y = as_targets(by_name(y, self.outputs_), len(predicted))
        self._layout.require_own(self._columns.read(X)[1], y.reshape(len(y), -1))
        return score_known(y, predicted, sample_weight)

    def kernel_sets(self) -> list[tuple[Kernel, Array]]:
        return self.function_.kernel.scalar_sets(self.function_.centres)

    def to_arrays(self) -> NamedArrays:
        return {
            "coef": self.function_.coef,
            "centre": self._scaling.centre,
            "spread": self._scaling.spread,
            "correlation": self._correlation,
            "outputs": np.array(self.outputs_),
            "flat": np.array([self._flat]),
        }

    def from_arrays(self, X: Any, arrays: NamedArrays) -> Self:
        data = self.prepare(X)
        layout, cells = data.layout(arrays["outputs"].tolist())
        self._correlation, self._flat = arrays["correlation"], bool(arrays["flat"][0])
        function = KernelExpansion(
            self._kernel(data, layout, self._correlation), cells, arrays["coef"]
        )
        self._become(data, layout, function, Scaling(arrays["centre"], arrays["spread"]))
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _become(
        self, data: RegionData, layout: Layout, function: KernelExpansion, scaling: Scaling
    ) -> None:
        self._columns, self._layout, self._scaling = data.columns, layout, scaling
        self.function_, self.outputs_, self.components_ = (
            function,
            layout.outputs,
            layout.components,
        )
        self.n_features_in_ = len(data.columns.names)

    def _outputs(self, homes: Indices, values: Array) -> Array:
        table = self._layout.predictions(homes, values, self._scaling)
        return table[:, 0] if self._flat else table
