"""The one fit of every Hilbert model. A subclass only says what its keywords and its y mean."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lmv import progress
from lmv.arrays import Array, Indices, NamedArrays
from lmv.errors import InputError
from lmv.estimators.assessed import Assessed
from lmv.estimators.base import as_seed
from lmv.estimators.choice import Gamma, Settings, choose
from lmv.estimators.known import Informed, as_known, news, with_known
from lmv.estimators.labelled import Labelled
from lmv.estimators.posed import Described, Posed, Preparation
from lmv.estimators.targets import Scaling
from lmv.hilbert.laplacians import Graphs
from lmv.hilbert.model import Combinations, HilbertModel, Regulariser
from lmv.hilbert.reduction import Objective
from lmv.hilbert.reductions.sizes import EXACT_LABELS
from lmv.hilbert.sample import Sample
from lmv.hilbert.solve import search, solve
from lmv.kernels import Constant, Kernel, OperatorKernel
from lmv.learning.operator import OWN_KERNELS, Wishes
from lmv.linalg.cache import Cache
from lmv.linalg.pairs import paired
from lmv.losses import Loss, as_loss
from lmv.rules import AUTO, NONE, one_of, to_float, whole
from lmv.solution import Solution, Starts
from lmv.specs import as_plain
from lmv.uncertainty.importance import unexplained

LANDMARKS = whole(0) | AUTO | NONE
_CORRELATION = one_of("correlation")

GRAPH_LABELS = 2000
"""With more labelled rows than this, no kernel of the unlabelled ones is tried."""

_COMPARED = 2000  # rows at which a fit is compared with one that has no graph


class HilbertEstimator(Assessed[Preparation]):
    """The problem (2.14). A class that lacks one of these keywords has the value given here."""

    gamma_a: Gamma
    gamma_w: Gamma
    gamma_b: float = 0
    landmarks: int | str | None = 0
    standardize_targets: bool = False
    coupling: Any = None
    graph: Any = None
    neighbors: int | None = None
    loss: Any
    starts: int
    design: str = "latin"
    certify: Any
    random_state: Any

    guided = True
    """False learns nothing that is not "auto" by name, takes the losses as they are given, and
    draws every start from the design."""

    _learnt = True
    """Whether the labels shaped the kernel. A fit from arrays must assume so."""

    @abstractmethod
    def _encode(self, prepared: Preparation, y: Any) -> tuple[Array, Combinations]:
        """y as a table with NaN for a missing label, and how the function makes its columns."""

    def _table(self, prepared: Preparation, y: Any) -> tuple[Array, Combinations]:
        """`_encode`, with a complex table wherever any part of the problem is complex."""
        table, combinations = self._encode(prepared, y)
        kernels = self._given_with_points(prepared.sample, combinations)
        if np.isrealobj(combinations.weights) and not any(k.is_complex(x) for k, x in kernels):
            return table, combinations
        if self.classifies:
            raise InputError("A class is told by a real value. Give a real kernel and coupling.")
        return table.astype(complex), combinations

    @abstractmethod
    def _operators(self) -> Sequence[OperatorKernel]:
        """The kernels as the keywords give them."""

    def _given_with_points(
        self, sample: Sample, combinations: Combinations
    ) -> Iterable[tuple[OperatorKernel, Array]]:
        """Each kernel with its coupling, and with points at which it is defined."""
        return ((own, sample.own_points(view)) for view, own in enumerate(self._operators()))

    @abstractmethod
    def _describe(
        self, prepared: Preparation, combinations: Combinations, labelled: Labelled, learn: bool
    ) -> Described:
        """Without `learn`, a stand-in of the same size takes the place of what is to be learnt."""

    @abstractmethod
    def _graphs(self, sample: Sample) -> Graphs:
        """Those of the regulariser, where γ_W may be above 0."""

    def _chosen_losses(self, losses: Sequence[Loss], chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords that stand for each region's loss in use, beside those already `chosen`."""
        return {"loss": as_plain(losses[0])} if self._losses()[0] != losses[0] else {}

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
    def robust(self) -> bool:
        return all(loss.robust for loss in self._losses())

    @property
    def closed_form(self) -> bool:
        return all(loss.is_squared for loss in self._losses())

    def learns(self, outputs: int) -> bool:
        widths = any(loss.is_open for loss in self._losses()) and not self.classifies
        related = outputs > 1 and AUTO.test(self.coupling)
        open_kernels = any(kernel.needs_labels for kernel in self._operators())
        return bool(self.guided and (widths or related or open_kernels or self._graph_kernels))

    @property
    def _graph_kernels(self) -> bool:
        return bool(AUTO.test(self.gamma_w) and AUTO.test(self.graph))

    def check_data(self, prepared: Preparation, y: Any) -> None:
        described, labelled = self._learn(prepared, *self._table(prepared, y), learn=False)
        self._settings(described.model, labelled, prepared.cache)

    def solve(self, prepared: Preparation, y: Any, earlier: Starts | None = None) -> Self:
        with progress.shown(f"Fitting {prepared.sample.rows:,} rows"):
            described, labelled = self._learn(prepared, *self._table(prepared, y))
            posed = self._pose(described, labelled, prepared.cache)
            self.solution_, fitted = self._minimise(posed, prepared.cache, earlier)
        model, self._setting = posed.model, posed.setting
        self._kernels, self._along = described.kernels, described.along
        self._become(prepared, model, self.solution_.coef, labelled.scaling)
        outputs = labelled.scaling.outputs(model, model.sample, fitted)
        self._uninformed = self._find_uninformed(labelled.table, outputs)
        self.solution_ = replace(self.solution_, coef=self._numbers(self._coef))
        self.fitted_outputs_ = self._numbers(self._blanked(outputs))
        self.transduction_ = self._decode(self.fitted_outputs_)
        self._record_choices(described, labelled)
        if not self.solution_.converged:
            warnings.warn(
                f"The best start ended as {self.solution_.status.name.lower()}, with a residual of "
                f"{self.solution_.residual:.1e}. A larger gamma_a makes the problem easier.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self.with_labels(prepared, y)

    def _record_choices(self, described: Described, labelled: Labelled) -> None:
        self.gamma_a_, self.gamma_w_ = float(self._setting.gamma_a), float(self._setting.gamma_w)
        self.landmarks_ = self._setting.landmarks
        graph = "plain" if self.gamma_w_ else "none"
        used: dict[str, Any] = {"gamma_a": self.gamma_a_, "gamma_w": self.gamma_w_, "graph": graph}
        self.chosen_ = {key: v for key, v in used.items() if AUTO.test(getattr(self, key, None))}
        learnt = {**described.chosen, **self._chosen_losses(labelled.given, described.chosen)}
        self.chosen_, self._learnt = self.chosen_ | learnt, any(learnt.values())

    def search(self, prepared: Preparation, y: Any, starts: range) -> Starts:
        posed = self._pose_labels(prepared, y)
        return search(
            posed.objective(prepared.cache), starts, posed.setting.seed, design=self.design
        )

    def held_outputs(self, prepared: Preparation, y: Any, folds: Indices) -> Array:
        table, combinations = self._table(prepared, y)
        folds = np.broadcast_to(np.reshape(folds, (len(table), -1)), table.shape)
        outputs = np.full(table.shape, np.nan, table.dtype)
        if self._learnt and self.learns(table.shape[1]):
            for fold in progress.steps(np.unique(folds[folds >= 0]).tolist(), "Learning the folds"):
                hidden = folds == fold
                rows = np.flatnonzero(hidden.any(axis=1))
                kept = np.where(hidden, np.nan, table)
                outputs[hidden] = self._refit(prepared, kept, combinations, rows)[hidden[rows]]
            return outputs
        described, labelled = self._learn(prepared, table, combinations)
        held = self._posed(described.model, labelled, self._setting).held_out(folds, prepared.cache)
        outputs.view(np.float64)[labelled.pattern.rows, labelled.pattern.outputs] = held
        return outputs

    def _refit(
        self, prepared: Preparation, table: Array, combinations: Combinations, rows: Indices
    ) -> Array:
        """What a whole new fit to these labels predicts at these rows."""
        if np.isnan(table).all():
            return np.zeros(table[rows].shape)
        posed = self._pose(*self._learn(prepared, table, combinations), prepared.cache)
        return self._numbers(self._fit_at(rows, posed, prepared.cache))

    def _fit_at(self, rows: Indices, posed: Posed, cache: Cache) -> Array:
        model, coef = posed.model, posed.quick_coef(posed.objective(cache))
        return self._evaluate(model, coef, posed.labelled.scaling, model.sample.take(rows))

    def _informed(self, sample: Sample, known: Any) -> Iterable[Informed]:
        assessment = self.assessment
        has = (self._model.of_complex or self._model).combinations.has[sample.regions]
        table = as_known(self._in_order(known), has, self.is_complex)
        table = news(assessment.labelled, self._model.sample, sample, table)
        if np.isnan(table).all():
            return ()
        if assessment.posed is None:
            fit = cast(Self, assessment.fit)
            assessment.posed = fit._related(assessment.prepared, assessment.y, assessment.labelled)
        scaling, units = assessment.posed.labelled.scaling, assessment.posed.labelled.units
        return (
            Informed(
                rows,
                self._evaluate(model, coef, scaling, sample.take(rows)),
                partial(self._process, model, *told, units),
            )
            for rows, model, coef, told in with_known(assessment.posed, sample, table)
        )

    def _related(self, prepared: Preparation, y: Any, labelled: Labelled) -> Posed:
        """The fit's problem. Labels without gaps needed no relation, so theirs is learnt now."""
        outputs = labelled.examples.y.shape[1]
        wishes = self._wishes(self._model.sample, labelled, outputs)
        if not wishes.relation or outputs > OWN_KERNELS or labelled.examples.has_gaps:
            return self._posed(self._model, labelled, self._setting)
        return self._pose_labels(prepared, y, gaps=True)

    def _share_of_graphs(self, labelled: Labelled) -> float:
        model = self._model
        leaves = (leaf for kernel, _ in model.kernel_sets() for leaf in kernel.leaves())
        if not (self._setting.gamma_w or any(leaf.is_graph for leaf in leaves)):
            return 0.0
        bare = replace(model, kernels=[own.with_scalars(_without_graphs) for own in model.kernels])
        rows, cache = model.sample.order(np.arange(model.sample.rows))[:_COMPARED], Cache()
        plain = self._pose(Described(bare), labelled, cache, graphs=False)
        without = self._fit_at(rows, plain, cache)
        spreads = 1 if self.classifies else labelled.spreads
        return unexplained(self._outputs_at(model.sample.take(rows)) / spreads, without / spreads)

    def kernel_sets(self) -> list[tuple[Kernel, Array]]:
        return self._model.kernel_sets()

    def facts(self) -> dict[str, float]:
        return {"landmarks": self.landmarks_, "neighbor_recall": self.neighbor_recall_}

    def to_arrays(self) -> NamedArrays:
        arrays = {"centre": self._scaling.centre, "spread": self._scaling.spread}
        if setting := getattr(self, "_setting", None):
            arrays["setting"] = np.array([setting.gamma_a, setting.gamma_w, setting.landmarks])
        if self.classifies:
            return arrays | {"classes": self.classes_}
        return arrays | {"flat": np.array([self._flat]), "uninformed": self._uninformed}

    def restore(self, prepared: Preparation, arrays: NamedArrays) -> Self:
        if self.classifies:
            self.classes_ = arrays["classes"]
        else:
            self._flat = bool(arrays["flat"][0])
        self._uninformed = arrays.get("uninformed", np.arange(0))
        model, coef = self._stored(prepared, arrays)
        if np.iscomplexobj(coef):
            model, coef = model.on_pairs(), paired(coef)
        self._become(prepared, model, coef, Scaling(arrays["centre"], arrays["spread"]))
        if "setting" in arrays:
            gamma_a, gamma_w, landmarks = arrays["setting"].tolist()
            self._setting = self._regulariser(model, gamma_a, gamma_w, int(landmarks))
        return self

    @abstractmethod
    def _stored(self, prepared: Preparation, arrays: NamedArrays) -> tuple[HilbertModel, Array]:
        """The model and its coefficients, from what `to_arrays` gave."""

    def _learn(
        self,
        prepared: Preparation,
        table: Array,
        combinations: Combinations,
        learn: bool = True,
        gaps: bool = False,
    ) -> tuple[Described, Labelled]:
        """`gaps` says that other rows will have only some of the outputs."""
        labelled = self._scaled(prepared, table, combinations, learn, gaps)
        described = self._describe(prepared, combinations, labelled, learn)
        if labelled.width == 2:
            on_pairs = prepared.cache(HilbertModel.on_pairs, described.model)
            described = described._replace(model=on_pairs)
        return described, labelled

    def _labelled(self, prepared: Preparation, y: Any) -> Labelled:
        return self._scaled(prepared, *self._table(prepared, y), learn=True, gaps=False)

    def _scaled(
        self, prepared: Preparation, y: Array, combinations: Combinations, learn: bool, gaps: bool
    ) -> Labelled:
        def under(losses: Sequence[Loss]) -> Labelled:
            options = losses, self.standardize_targets, self.classifies, gaps, self.is_curve
            return prepared.cache(Labelled, prepared.sample, combinations, y, *options)

        losses = self._losses()
        for region, loss in enumerate(losses):
            if loss.margin and not self.classifies:
                self._require_fitting(y[prepared.sample.regions == region], loss)
        labelled = under(losses)
        if learn and self.guided and any(loss.is_open for loss in losses):
            # Where each output has a noise of its own, the noisiest must not set the width of all.
            alike = all(own == losses[0] for own in losses)
            apart = bool(AUTO.test(self.coupling)) and combinations.plain and alike
            labelled = under([labelled.resolved(loss, apart) for loss in losses])
        return labelled

    def _wishes(self, sample: Sample, labelled: Labelled, outputs: int) -> Wishes:
        labels, cells = len(labelled.rows), len(labelled.pattern.rows)
        # Where two targets share no row, only the evidence can tell their correlation.
        unpaired = self.guided and _CORRELATION.test(self.coupling) and labelled.unpaired
        several_targets = outputs > 1 and not self.classifies
        relation = several_targets and bool(AUTO.test(self.coupling) or unpaired)
        mostly_unlabelled = 2 * labels <= sample.rows
        unlabelled = self._graph_kernels and mostly_unlabelled and labels <= GRAPH_LABELS
        exact = cells <= EXACT_LABELS and not whole(1).test(self._landmarks)
        return Wishes(relation, unlabelled, self.neighbors if unlabelled else None, exact)

    def _pose_labels(self, prepared: Preparation, y: Any, gaps: bool = False) -> Posed:
        described, labelled = self._learn(prepared, *self._table(prepared, y), gaps=gaps)
        return self._pose(described, labelled, prepared.cache)

    def _pose(
        self, described: Described, labelled: Labelled, cache: Cache, graphs: bool = True
    ) -> Posed:
        settings = self._settings(described.model, labelled, cache, graphs)
        gammas = to_float(self.gamma_a), to_float(self.gamma_w)
        setting = choose(described, labelled, settings, *gammas, cache)
        return self._posed(described.model, labelled, setting)

    def _posed(self, model: HilbertModel, labelled: Labelled, setting: Regulariser) -> Posed:
        labels = labelled.guided if self.guided else labelled.labels
        return Posed(model, labelled, labels, setting, self.starts, self.design)

    def _settings(
        self, model: HilbertModel, labelled: Labelled, cache: Cache, graphs: bool = True
    ) -> Settings:
        smooths = graphs and bool(self.gamma_w) and not self._graph_kernels
        unit = self._regulariser(model, 1.0, 1.0 * smooths, 0)
        return Settings(model, labelled.pattern, unit, self._landmarks, cache)

    def _regulariser(self, model: HilbertModel, a: float, w: float, landmarks: int) -> Regulariser:
        seed, sample = as_seed(self.random_state), model.sample
        graphs = self._graphs(sample.parts or sample) if w else ()
        gamma_b = float(self.gamma_b) if sample.views > 1 else 0.0
        return Regulariser(a, w, gamma_b, graphs[:1] if sample.parts else graphs, landmarks, seed)

    def _minimise(
        self, posed: Posed, cache: Cache, earlier: Starts | None
    ) -> tuple[Solution, Array]:
        """The solution, and its latent functions on the training rows."""
        model, reduction = posed.model, posed.reduction(cache)
        problem = Objective(reduction, posed.labels)
        seed = posed.setting.seed
        solution = solve(problem, self.starts, seed, "reduced", self.certify, earlier, self.design)
        self.neighbor_recall_ = reduction.recall()
        if model.needs_values:
            return solution, model.values(solution.coef, model.sample)
        return solution, reduction.fitted(solution.coef)

    def _become(
        self, prepared: Preparation, model: HilbertModel, coef: Array, scaling: Scaling
    ) -> None:
        self._model, self._coef, self._scaling = model, coef, scaling
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(prepared.attributes)

    def _seen(self, sample: Sample) -> Sample:
        """With its views side by side, if the model has them so."""
        joint = self._model.sample.parts
        return sample.filled_from(joint) if joint and not sample.parts else sample

    def _filled(self, rows: Sample) -> Sample:
        return self._seen(super()._filled(rows))

    def _outputs_at(self, sample: Sample) -> Array:
        return self._evaluate(self._model, self._coef, self._scaling, self._seen(sample))

    def _evaluate(self, model: HilbertModel, coef: Array, scaling: Scaling, at: Sample) -> Array:
        return scaling.outputs(model, at, model.values(coef, at))


def _without_graphs(kernel: Kernel) -> Kernel:
    """No kernel is zero, but a constant changes nothing that is compared."""
    return kernel.with_leaves(lambda leaf: Constant() if leaf.is_graph else leaf)
