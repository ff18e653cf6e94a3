"""The one fit of every Hilbert model. A subclass only says what its keywords and its y mean."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from lmv import progress
from lmv.arrays import Array, Indices, NamedArrays
from lmv.estimators.base import Model
from lmv.estimators.choice import Candidates, Gamma, NamedGraphs, candidates, choose
from lmv.estimators.labelled import Labelled
from lmv.estimators.targets import Scaling
from lmv.hilbert.held_out import held_out
from lmv.hilbert.model import Combinations, HilbertModel, Regulariser
from lmv.hilbert.reduction import Objective
from lmv.hilbert.reductions.assembly import reduce
from lmv.hilbert.reductions.sizes import landmark_count
from lmv.hilbert.sample import Sample
from lmv.hilbert.solve import search, solve
from lmv.kernels import Kernel
from lmv.linalg.cache import Cache
from lmv.losses import Loss, as_loss
from lmv.rules import AUTO, NONE, Rule, to_float, whole
from lmv.solution import Solution, Starts

_GENERATOR = Rule(lambda v: isinstance(v, np.random.RandomState), "a RandomState")
RANDOM_STATE = whole(0) | NONE | _GENERATOR
LANDMARKS = whole(0) | AUTO | NONE


@dataclass(frozen=True, eq=False)
class Preparation:
    sample: Sample
    attributes: Mapping[str, Any]
    """What a fitted estimator records of X."""
    cache: Cache = field(default_factory=Cache)


class HilbertEstimator(Model[Preparation]):
    """The problem (2.14). A class that lacks one of these keywords has the value given here."""

    gamma_a: Gamma
    gamma_w: Gamma
    gamma_b: float = 0
    landmarks: int | str | None = 0
    standardize_targets: bool = False
    loss: Any
    starts: int
    certify: Any
    random_state: Any

    classifies: ClassVar[bool] = False

    @abstractmethod
    def _sample(self, X: Any) -> Sample:
        """New rows, read as the training rows were."""

    @abstractmethod
    def _encode(self, prepared: Preparation, y: Any) -> tuple[Array, Combinations]:
        """y as a table with NaN for a missing label, and how the function makes its columns."""

    def _decode(self, outputs: Array) -> NDArray[Any]:
        """Predictions in the form of the y that `_encode` last saw."""
        return outputs[:, 0] if self._flat else outputs

    @abstractmethod
    def _describe(
        self, prepared: Preparation, combinations: Combinations, labelled: Labelled
    ) -> HilbertModel: ...

    @abstractmethod
    def _graphs(self, model: HilbertModel, labelled: Labelled, cache: Cache) -> NamedGraphs:
        """The graphs to try where γ_W may be above 0."""

    def _losses(self) -> Sequence[Loss]:
        """One for each region."""
        return [as_loss(self.loss)]

    @property
    def _landmarks(self) -> int | str | None:
        return self.landmarks

    @property
    def convex(self) -> bool:
        return all(loss.convex for loss in self._losses())

    @property
    def closed_form(self) -> bool:
        return all(loss.is_squared for loss in self._losses())

    def check_data(self, prepared: Preparation, y: Any) -> None:
        self._candidates(*self._pose(prepared, y), prepared.cache)

    def solve(self, prepared: Preparation, y: Any, earlier: Starts | None = None) -> Self:
        with progress.shown(f"Fitting {prepared.sample.rows:,} rows"):
            model, labelled = self._pose(prepared, y)
            self._setting, graph = self._choose(model, labelled, prepared.cache)
            self.solution_, fitted = self._minimise(model, labelled, prepared.cache, earlier)
        self._become(prepared, model, self.solution_.coef, labelled.scaling)
        self.transduction_ = self._decode(self._outputs(model.sample, fitted))
        self.gamma_a_, self.gamma_w_ = float(self._setting.gamma_a), float(self._setting.gamma_w)
        self.landmarks_ = self._setting.landmarks
        used: dict[str, Any] = {"gamma_a": self.gamma_a_, "gamma_w": self.gamma_w_, "graph": graph}
        self.chosen_ = {key: v for key, v in used.items() if AUTO.test(getattr(self, key, None))}
        if not self.solution_.converged:
            warnings.warn(
                f"The best start ended as {self.solution_.status.name.lower()}, with a residual of "
                f"{self.solution_.residual:.1e}. A larger gamma_a makes the problem easier.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def search(self, prepared: Preparation, y: Any, starts: range) -> Starts:
        model, labelled = self._pose(prepared, y)
        setting, _ = self._choose(model, labelled, prepared.cache)
        reduction = reduce(model, labelled.pattern, setting, prepared.cache)
        return search(Objective(reduction, labelled.labels), starts, setting.seed)

    def held_out(self, prepared: Preparation, y: Any, folds: Indices) -> NDArray[Any]:
        model, labelled = self._pose(prepared, y)
        pattern, shape = labelled.pattern, (model.sample.rows, model.combinations.has.shape[1])
        cells = pattern.rows, pattern.outputs
        z = held_out(
            reduce(model, pattern, self._setting, prepared.cache),
            labelled.labels,
            np.broadcast_to(np.reshape(folds, (shape[0], -1)), shape)[cells],
            labelled.centres,
            apart=model.independent,
            starts=self.starts,
            seed=self._setting.seed,
        )
        outputs = np.full(shape, np.nan)
        outputs[cells] = labelled.unscaled(z)
        return self._decode(outputs)

    def predict(self, X: Any) -> NDArray[Any]:
        return self._decode(self._predict(X))

    def kernel_sets(self) -> list[tuple[Kernel, Array]]:
        return self._model.kernel_sets()

    def facts(self) -> dict[str, float]:
        return {"landmarks": self.landmarks_, "neighbor_recall": self.neighbor_recall_}

    def to_arrays(self) -> NamedArrays:
        arrays = {"centre": self._scaling.centre, "spread": self._scaling.spread}
        if self.classifies:
            return arrays | {"classes": self.classes_}
        return arrays | {"flat": np.array([self._flat])}

    def from_arrays(self, X: Any, arrays: NamedArrays) -> Self:
        if self.classifies:
            self.classes_ = arrays["classes"]
        else:
            self._flat = bool(arrays["flat"][0])
        prepared = self.prepare(X)
        model, coef = self._restore(prepared, arrays)
        self._become(prepared, model, coef, Scaling(arrays["centre"], arrays["spread"]))
        return self

    @abstractmethod
    def _restore(self, prepared: Preparation, arrays: NamedArrays) -> tuple[HilbertModel, Array]:
        """The model and its coefficients, from what `to_arrays` gave."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _pose(self, prepared: Preparation, y: Any) -> tuple[HilbertModel, Labelled]:
        table, combinations = self._encode(prepared, y)
        options = self._losses(), self.standardize_targets, self.classifies
        labelled = prepared.cache(Labelled, prepared.sample, combinations, table, *options)
        return self._describe(prepared, combinations, labelled), labelled

    def _candidates(self, model: HilbertModel, labelled: Labelled, cache: Cache) -> Candidates:
        """The settings that respect the fixed keywords, each refused if it cannot fit in memory."""
        state = self.random_state
        seed = int(state.randint(2**31) if _GENERATOR.test(state) else state or 0)
        graphs = self._graphs(model, labelled, cache) if self.gamma_w else {}
        gamma_b = self.gamma_b if model.sample.views > 1 else 0
        gamma_a, gamma_w = map(to_float, (self.gamma_a, self.gamma_w))
        found = candidates(gamma_a, gamma_w, graphs, model, labelled.labels, float(gamma_b))
        counts = {
            smoothed: landmark_count(model, labelled.pattern, own, self._landmarks, cache)
            for smoothed, own in {own.gamma_w > 0: own for own, _ in found}.items()
        }
        return [(replace(own, landmarks=counts[own.gamma_w > 0], seed=seed), g) for own, g in found]

    def _choose(
        self, model: HilbertModel, labelled: Labelled, cache: Cache
    ) -> tuple[Regulariser, str]:
        found = self._candidates(model, labelled, cache)
        # With one label, or one a class, leaving a label out says nothing about a setting.
        too_few = labelled.labels.count <= (len(self.classes_) if self.classifies else 1)
        return found[0] if len(found) == 1 or too_few else choose(found, model, labelled, cache)

    def _minimise(
        self, model: HilbertModel, labelled: Labelled, cache: Cache, earlier: Starts | None
    ) -> tuple[Solution, Array]:
        """The solution, and its latent functions on the training rows."""
        reduction = reduce(model, labelled.pattern, self._setting, cache)
        problem = Objective(reduction, labelled.labels)
        solution = solve(problem, self.starts, self._setting.seed, "reduced", self.certify, earlier)
        self.neighbor_recall_ = reduction.recall()
        return solution, reduction.fitted(solution.coef)

    def _become(
        self, prepared: Preparation, model: HilbertModel, coef: Array, scaling: Scaling
    ) -> None:
        self._model, self._coef, self._scaling = model, coef, scaling
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(prepared.attributes)

    def _predict(self, X: Any) -> Array:
        check_is_fitted(self)
        sample = self._sample(X)
        with progress.shown("Predicting"):
            return self._outputs(sample, self._model.values(self._coef, sample))

    def _outputs(self, sample: Sample, latents: Array) -> Array:
        combinations = self._model.combinations
        unscaled = self._scaling[combinations.components].undo(latents)
        return combinations.apply(sample.regions, unscaled)
