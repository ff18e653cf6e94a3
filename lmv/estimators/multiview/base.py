"""What the multiview regressor and classifier share: all but the meaning of y."""

import json
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from lmv import progress
from lmv.arrays import Array, Indices, Mask, NamedArrays
from lmv.errors import InputError
from lmv.estimators.choice import Candidate, choose, sample
from lmv.estimators.multiview import inputs
from lmv.estimators.multiview.keywords import MultiviewKeywords, Prepared
from lmv.estimators.targets import Scaling, correlation
from lmv.hilbert.centres import Centre
from lmv.hilbert.labels import Labels
from lmv.hilbert.multiview.problem import Multiview
from lmv.hilbert.multiview.setting import Pattern, Setting
from lmv.hilbert.multiview.views import Views
from lmv.hilbert.solve import search_reduced, solve_reduced
from lmv.hilbert.validation import held_out
from lmv.kernels import Kernel, as_kernel
from lmv.kernels.operators import as_coupling, coupling_matrix
from lmv.losses import Squared, as_loss
from lmv.rules import AUTO
from lmv.solution import Starts

_INPUT_FACTS = ("n_features_in_", "feature_names_in_")


@dataclass(frozen=True, eq=False)
class _Task:
    """The labels as the solver sees them."""

    pattern: Pattern
    labels: Labels
    scaling: Scaling
    tame: Mask
    """The label components that set the scale and the coupling, and that "auto" looks at."""

    def centres(self) -> list[Centre]:
        outputs, centres = np.nonzero(self.pattern.known)[1], []
        for output, mean in enumerate(self.scaling.centre / self.scaling.spread):
            own = np.flatnonzero(outputs == output)
            centres.append(Centre(own, np.ones((len(own), 1)), np.array([mean]), self.tame[own]))
        return centres


class MultiviewModel(MultiviewKeywords):
    """The problem (2.14) with the regulariser (2.16)."""

    @abstractmethod
    def _encode(self, y: Any, rows: int) -> Array:
        """y as a table with NaN for a missing label. Remembers what `_decode` needs."""

    @abstractmethod
    def _decode(self, values: Array) -> NDArray[Any]: ...

    def _scaling(self, table: Array) -> Scaling:
        return Scaling.of(table, self._centred)

    def _wild(self, table: Array, views: Views, rows: Indices) -> Mask:
        """The cells of the labelled rows that the loss is there to ignore."""
        return np.zeros(table.shape, dtype=bool)

    @property
    def _centred(self) -> bool:
        return self.standardize_targets and not as_loss(self.loss).margin

    def _can_validate(self, labels: Labels) -> bool:
        """Whether leaving a label out says anything about a setting."""
        return labels.count > 1

    def prepare(self, X: Any) -> Prepared:
        views = self._read(X, self.kernel)
        for view, kernel in enumerate(views.given_kernels):
            if kernel.interval:  # a point outside it is refused now, and not in the midst of a fit
                views.gram(view, slice(None), views.own_points(view)[:1])
        facts = {key: getattr(self, key) for key in _INPUT_FACTS if hasattr(self, key)}
        return Prepared(Multiview(views), facts)

    def check_data(self, prepared: Prepared, y: Any) -> None:
        task = self._task(y, prepared.problem.views)
        self._candidates(prepared.problem, task.pattern, task.labels)

    def solve(self, prepared: Prepared, y: Any, earlier: Starts | None = None) -> Self:
        problem = prepared.problem
        with progress.shown(f"Fitting {problem.views.rows:,} rows"):
            task = self._task(y, problem.views)
            chosen = self._choose(problem, task)
            setting = chosen.setting
            self.solution_ = solve_reduced(
                problem.reduction(setting, task.pattern),
                task.labels,
                starts=self.starts,
                seed=setting.seed,
                certify=self.certify,
                earlier=earlier,
            )
            self._become(problem.views, self.solution_.coef, task.pattern.coupling, task.scaling)
            self.transduction_ = self._decode(
                self._outputs(problem.fitted(setting, task.pattern, self.coef_))
            )
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(prepared.inputs)
        self._record(chosen, problem.recall(setting))
        self._warn_unless_converged()
        return self

    @property
    def convex(self) -> bool:
        return as_loss(self.loss).convex

    def search(self, prepared: Prepared, y: Any, starts: range) -> Starts:
        problem = prepared.problem
        task = self._task(y, problem.views)
        setting = self._choose(problem, task).setting
        reduction = problem.reduction(setting, task.pattern)
        return search_reduced(reduction, task.labels, starts, setting.seed)

    @property
    def closed_form(self) -> bool:
        return type(as_loss(self.loss)) is Squared

    def held_out(self, prepared: Prepared, y: Any, folds: Indices) -> NDArray[Any]:
        rows = prepared.problem.views.rows
        task = self._task(y, prepared.problem.views)
        pattern = task.pattern
        cells = np.broadcast_to(np.reshape(folds, (rows, -1))[pattern.rows], pattern.known.shape)
        own = np.full(pattern.known.shape, np.nan)
        own[pattern.known] = held_out(
            prepared.problem.reduction(self._setting, pattern),
            task.labels,
            cells[pattern.known],
            task.centres() if self._centred else (),
            apart=pattern.coupling is None,
            starts=self.starts,
            seed=self._setting.seed,
        )
        values = np.full((rows, len(own.T)), np.nan)
        values[pattern.rows] = own
        return self._decode(task.scaling.undo(values))

    def predict(self, X: Any) -> NDArray[Any]:
        return self._decode(self._values(X))

    def kernel_sets(self) -> list[tuple[Kernel, Array]]:
        return [(kernel, self._views.own_points(v)) for v, kernel in enumerate(self.kernels_)]

    def facts(self) -> dict[str, float]:
        return {"landmarks": self.landmarks_, "neighbor_recall": self.neighbor_recall_}

    def to_arrays(self) -> NamedArrays:
        return {
            "coef": self.coef_,
            "coupling": self.coupling_,
            "centre": self._scale.centre,
            "spread": self._scale.spread,
            "kernels": np.array([json.dumps(kernel.spec()) for kernel in self.kernels_]),
        }

    def from_arrays(self, X: Any, arrays: NamedArrays) -> Self:
        views = self._read(X, [as_kernel(json.loads(spec)) for spec in arrays["kernels"].tolist()])
        scaling = Scaling(arrays["centre"], arrays["spread"])
        self._become(views, arrays["coef"], arrays["coupling"], scaling)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.views is not None
        return tags

    def _split(self, X: Any, reset: bool) -> list[Array]:
        table = inputs.as_table(X)
        validate_data(self, table, reset=reset, skip_check_array=True)
        return inputs.split_views(table, self.views)

    def _read(self, X: Any, kernel: Any) -> Views:
        points = self._split(X, reset=True)
        count = len(points)
        weights = np.ones(count) if self.view_weights is None else np.array(self.view_weights, "d")
        views = Views(points, inputs.view_kernels(kernel, count), weights)
        for view, rows in enumerate(views.members):
            if not len(rows):
                raise InputError(f"views: view {view} is NaN in every row of X. Remove it.")
        return views

    def _task(self, y: Any, views: Views) -> _Task:
        table = self._encode(y, views.rows)
        labelled = np.flatnonzero(~np.isnan(table).all(axis=1))
        table = table[labelled]
        known, wild = ~np.isnan(table), self._wild(table, views, labelled)
        tame = np.where(wild, np.nan, table)
        scaling, coupling = self._scaling(tame), None
        if self.coupling is not None:
            coupling = coupling_matrix(as_coupling(self.coupling), len(table.T), correlation(tame))
        labels = Labels(scaling.apply(table)[known], known.sum(axis=1), as_loss(self.loss))
        return _Task(Pattern(labelled, known, coupling), labels, scaling, ~wild[known])

    def _choose(self, problem: Multiview, task: _Task) -> Candidate:
        found = self._candidates(problem, task.pattern, task.labels)
        if len(found) == 1 or not self._can_validate(task.labels):
            return found[0]
        kept = sample(task.pattern.known, task.pattern.side) & task.tame
        pattern = task.pattern.keep(kept)
        return choose(
            found,
            lambda setting: problem.reduction(setting, pattern),
            task.labels.keep(kept),
            np.nonzero(pattern.known)[1],
            np.hstack([points[pattern.rows] for points in problem.views.points]),
        )

    def _become(self, views: Views, coef: Array, coupling: Array | None, scaling: Scaling) -> None:
        self._views, self._scale = views, scaling
        self.kernels_, self.coef_ = views.kernels, coef
        self.coupling_ = np.eye(coef.shape[2]) if coupling is None else coupling

    def _record(self, chosen: Candidate, recall: float) -> None:
        self._setting: Setting = chosen.setting
        self.gamma_a_, self.gamma_w_ = float(chosen.setting.gamma_a), float(chosen.setting.gamma_w)
        self.landmarks_, self.neighbor_recall_ = chosen.setting.landmarks, recall
        values: dict[str, float | str]
        values = {"gamma_a": self.gamma_a_, "gamma_w": self.gamma_w_, "graph": chosen.graph}
        self.chosen_ = {key: v for key, v in values.items() if AUTO.test(getattr(self, key))}

    def _outputs(self, values: Array) -> Array:
        return self._scale.undo(values @ self.coupling_)

    def _values(self, X: Any) -> Array:
        check_is_fitted(self)
        points = self._split(X, reset=False)
        with progress.shown("Predicting"):
            return self._outputs(self._views.values(self.coef_, points))
