"""Sparse multi-task regression in a kernel Banach space with a group-lasso norm."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from lmv import progress
from lmv.arrays import Array, Indices, NamedArrays
from lmv.banach.design import Design
from lmv.banach.problem import Fit
from lmv.banach.scheme import Scheme
from lmv.banach.selection.path import CUT, FOLDS, RATIOS
from lmv.banach.selection.scales import validated_scale
from lmv.banach.solvers.penalty import PENALTY, Penalty
from lmv.banach.spaces import BanachSpace, Function, SharpFunction
from lmv.errors import InputError
from lmv.estimators.base import RANDOM_STATE, as_seed
from lmv.estimators.gaps import Filler
from lmv.estimators.labelled import Labelled
from lmv.estimators.lasso.inputs import AnyKernel, LassoInputs, label_table, tried, with_scalars
from lmv.estimators.lasso.task import LassoFit, LassoTask, Screening, as_sample, real_space
from lmv.estimators.regressor import Regressor
from lmv.estimators.targets import Scaling, as_targets, in_unlike_units
from lmv.hilbert.model import Combinations, HilbertModel
from lmv.hilbert.sample import Sample
from lmv.inputs.encoder import Encoder, as_table
from lmv.kernels import Kernel, OperatorKernel, Separable
from lmv.kernels.operators import as_any_kernel, as_operator
from lmv.linalg.matrices import as_invertible
from lmv.linalg.norms import EXPONENT, as_exponent
from lmv.linalg.pairs import paired, twice
from lmv.losses import Loss, Squared, as_loss
from lmv.rules import AUTO, FLAG, NON_NEGATIVE, NONE, POSITIVE, Rule, one_of, parsed
from lmv.solution import BLOCK, Solution, Starts, Status
from lmv.specs import as_plain, keyword
from lmv.starts import DESIGN, STARTS, StartDesign

_MATRIX = Rule(lambda v: not isinstance(v, str) and as_invertible(v).size, "an invertible matrix")
_FOLD_STARTS = 8  # each start is a series of solves, and the first sets out from the inliers


class _LastFit:
    """Where the next α of a sweep starts. It is cached by all else that sets a problem apart."""

    def __init__(self, labels: Array, *keywords: object) -> None:
        self.fit: Fit | None = None
        self.nbytes = labels.nbytes  # of the fit's dual point


def _as_loss(spec: Any) -> Loss:
    loss = as_loss(spec)
    if not (loss.smooth or loss.proximal):
        raise InputError(f"{loss!r} has a kink, so it must be a ConvexLoss, with its `prox`.")
    if loss.with_units()[1] is not None:
        raise InputError("the group lasso takes one width for all outputs. Give one.")
    return loss


@dataclass(eq=False, repr=False)
class GroupLassoRegressor(Regressor[LassoInputs]):
    """Minimises (1/m) Σ V(y_i, f(x_i)) + α φ(Σ ‖c_i‖_p), where f(x) = Σ K(x, x_i) c_i + b.

    The loss runs over the m rows that have a label, and NaN in y is a missing component.
    docs/group-lasso.md describes the keywords and the fitted attributes.
    """

    kernel: Any = keyword(parsed(as_any_kernel), "exponential")
    p: float | str = keyword(EXPONENT, 2)
    alpha: float | str = keyword(NON_NEGATIVE | AUTO, "auto")
    coupling: Any = keyword(NONE | one_of("correlation") | _MATRIX, None)
    loss: Any = keyword(parsed(_as_loss), "squared")
    fit_intercept: bool = keyword(FLAG, True)
    tol: float = keyword(POSITIVE, 1e-6)
    alpha_ratio: float | None = keyword(NON_NEGATIVE | NONE, None)
    centres: str = keyword(one_of("samples", "free"), "samples")
    penalty: Any = keyword(PENALTY, "norm")
    space: str = keyword(one_of("banach", "sharp"), "banach")
    starts: int = keyword(STARTS, BLOCK)
    random_state: Any = keyword(RANDOM_STATE, None)
    standardize_targets: bool | str = keyword(FLAG | AUTO, "auto")
    design: str = keyword(DESIGN, "latin")

    name = "group_lasso"
    per_setting = (
        *("coupling", "loss", "fit_intercept", "space", "centres", "penalty", "p", "tol"),
        *("standardize_targets", "random_state", "design", "starts", "alpha", "alpha_ratio"),
    )
    path_keys = ("alpha", "alpha_ratio")

    def check_params(self) -> None:
        super().check_params()
        if self.alpha_ratio is not None and self.alpha != "auto":
            raise InputError("alpha_ratio: this and `alpha` both set α. Give only one of them.")
        if self._scheme.sharp and self._scheme.free:
            raise InputError("centres: only those of B can be free. Leave out space='sharp'.")

    @property
    def convex(self) -> bool:
        return self._loss.convex

    @property
    def robust(self) -> bool:
        return self._loss.robust

    @property
    def _loss(self) -> Loss:
        return Squared() if self._interpolates else _as_loss(self.loss)

    @property
    def _scheme(self) -> Scheme:
        return Scheme(self.space == "sharp", self.centres == "free", Penalty(self.penalty))

    @property
    def _start_design(self) -> StartDesign:
        return StartDesign(self.design, as_seed(self.random_state))

    @property
    def _interpolates(self) -> bool:
        """α is also 0 as a share of α_max = 0, but then C = 0 is the answer."""
        return 0 in (self.alpha, self.alpha_ratio)

    @property
    def _validates(self) -> bool:
        return self.alpha == "auto" and self.alpha_ratio is None

    def prepare(self, X: Any) -> LassoInputs:
        table = as_table(X)
        encoder = Encoder.of(table, [np.arange(table.shape[1])])
        filler = Filler(views := encoder(table))
        (inputs,) = filler(views)
        kernel = with_scalars(as_any_kernel(self.kernel), lambda own, _: tried(own, inputs))
        return LassoInputs(inputs, encoder, kernel, filler)

    def check_data(self, prepared: LassoInputs, y: Any) -> None:
        space, labels = self._space(prepared, prepared.kernel, label_table(prepared, y))
        labelled = prepared.inputs[~np.isnan(labels).all(axis=1)]
        Design(real_space(space, self._scheme, labels, labelled.shape[1]), labelled).require_fit()

    def solve(self, prepared: LassoInputs, y: Any, earlier: Starts | None = None) -> Self:
        with progress.shown(f"Fitting {len(prepared.inputs):,} rows"):
            self._target_table(y, len(prepared.inputs))
            units = self._units(prepared, y)
            space, task, weight = self._choose(prepared, y, units)
            found = self._minimise(prepared, task, weight, self.starts, earlier)
        fit, coef = found.fit, task.coefficients(found.fit, space, units)
        intercept = task.numbers(fit.intercept + task.problem.offset)
        arrays = {"centres": fit.centres} if task.scheme.free else {}
        if units is not None:
            arrays["units"], intercept = units, intercept * units
        arrays |= {
            "coef": coef,
            "intercept": intercept.reshape(np.asarray(y).shape[1:]),
            "coupling": np.eye(coef.shape[1]) if space.coupling is None else space.coupling,
            "labelled": np.sort(task.problem.samples),
            "alpha": np.array(fit.alpha),
        }
        self._become(prepared, space.kernel, arrays)
        bound, at_zero = task.lower_bound(fit), 0.0 if self._interpolates else task.at_zero
        self.solution_ = Solution(
            coef, fit.objective, fit.residual, fit.status, bound, found.starts, at_zero
        )
        self.objective_, self.gap_ = fit.objective, self.solution_.gap
        self.n_iter_ = len(fit.earlier)
        self.domain_gap_, self.domain_gap_exact_ = found.domain_gap, found.exact
        outputs = self._outputs_at(self._model.sample)
        self._uninformed = self._find_uninformed(task.labels.table, outputs)
        self._arrays["uninformed"] = self._uninformed
        self.transduction_ = self._decode(self._numbers(self._blanked(outputs)))
        return self.with_labels(prepared, y)

    def search(self, prepared: LassoInputs, y: Any, starts: range) -> Starts:
        if self.convex:
            return super().search(prepared, y, starts)
        _, task, weight = clone(self)._choose(prepared, y, self._units(prepared, y))
        return Starts.join([own for _, own in task.run(weight, self._start_design, starts)])

    def path(self, X: Any, y: Any, ratios: Iterable[float] = tuple(RATIOS[:13])) -> list[Self]:
        """A fitted copy for each α / α_max, the largest first. Each starts from the one before."""
        models = [clone(self).set_params(alpha="auto", alpha_ratio=ratio) for ratio in ratios]
        for model in models:
            model.check_params()
        prepared = clone(self).prepare(X)
        models.sort(key=lambda model: -model.alpha_ratio)
        return [model.solve(prepared, y) for model in models]

    def held_outputs(self, prepared: LassoInputs, y: Any, folds: Indices) -> Array:
        units = self._arrays.get("units", 1)
        labels = label_table(prepared, y).astype(self.dual_coef_.dtype) / units
        numbers, result = folds.reshape(len(labels), -1), np.full_like(labels, np.nan)
        numbers = np.broadcast_to(numbers, labels.shape)
        for number in np.unique(numbers[numbers >= 0]):
            rows = (hidden := numbers == number).any(axis=1)
            as_targets(rest := np.where(hidden, np.nan, labels), len(labels))
            space = self.function_.space
            if isinstance(self.coupling, str):
                space = self._space(prepared, self.kernel_, rest)[0]
            task = self._task(prepared, space, rest)
            fit = self._minimise(prepared, task, self.alpha_, min(self.starts, _FOLD_STARTS)).fit
            values = self._numbers(task.problem.predict(fit, prepared.inputs[rows]))
            result[hidden] = values[hidden[rows]]
        return np.asarray(result * units)

    def kernel_sets(self) -> list[tuple[Any, Array]]:
        return [(self.kernel_, self._inputs[self._arrays["labelled"]])]

    @property
    def row_exponent(self) -> float:
        return 2 if isinstance(self.kernel_, Kernel) else as_exponent(self.p)

    def facts(self) -> dict[str, float]:
        return {
            "alpha": self.alpha_,
            "alpha_max": self.alpha_max_,
            "support_size": float(len(self.support_)),
            "domain_gap": self.domain_gap_,
            "domain_gap_exact": float(self.domain_gap_exact_),
        } | ({"path_cut": float(self._cut)} if self._validates else {})

    def to_arrays(self) -> NamedArrays:
        own = self.kernel_ != as_any_kernel(self.kernel)
        return self._arrays | ({"kernel": np.array(json.dumps(self.kernel_.spec()))} if own else {})

    def _space(
        self, prepared: LassoInputs, kernel: AnyKernel, labels: Array
    ) -> tuple[BanachSpace, Array]:
        """With the labels, which are complex if it is."""
        coupling, outputs = self.coupling, labels.shape[1]
        if isinstance(kernel, OperatorKernel) and kernel.correlated:
            kernel = kernel.with_correlation(self.correlation(labels))
        if isinstance(kernel, Separable) and coupling is None:  # k B is k A, which solves faster
            matrix = np.eye(outputs) if kernel.coupling is None else np.array(kernel.coupling)
            if np.linalg.matrix_rank(matrix) == len(matrix):
                kernel, coupling = kernel.kernel, matrix
        if isinstance(coupling, str):
            _MATRIX.check("coupling 'correlation'", coupling := self.correlation(labels))
        if coupling is not None and len(coupling) != outputs:
            raise InputError(
                f"coupling: a {len(coupling)}×{len(coupling)} matrix does not fit {outputs} "
                "outputs. Give it a row and a column for each."
            )
        space = BanachSpace(kernel, self.p, coupling)
        labels = labels.astype(complex) if space.is_complex(prepared.inputs) else labels
        self._require_fitting(labels, _as_loss(self.loss))
        return space, labels

    def _task(self, prepared: LassoInputs, space: BanachSpace, labels: Array) -> LassoTask:
        screening = Screening(prepared.inputs, labels, self._loss)
        if self.robust:
            screening = prepared.cache(Screening, prepared.inputs, labels, self._loss)
        real = real_space(space, self._scheme, labels, prepared.inputs.shape[1])
        return LassoTask(screening, real, self._scheme, bool(self.fit_intercept), self.tol)

    def _units(self, prepared: LassoInputs, y: Any) -> Array | None:
        """By which the targets are divided, if they are."""
        table, loss = label_table(prepared, y), self._loss
        able = isinstance(prepared.kernel, Kernel) and not loss.margin
        if AUTO.test(wanted := self.standardize_targets):
            # A given α or width is in the labels' own unit.
            free = self._validates and (loss.is_open or not loss.robust)
            wanted = able and free and in_unlike_units(table)
        if wanted and not able:
            raise InputError("standardize_targets: this needs a scalar kernel, and no margin loss.")
        return Scaling.of(table).spread if wanted else None

    def _choose(
        self, prepared: LassoInputs, y: Any, units: Array | None
    ) -> tuple[BanachSpace, LassoTask, float]:
        """All that is "auto", and α."""
        table = label_table(prepared, y) / (1 if units is None else units)
        space, labels = self._space(prepared, prepared.kernel, table)
        task, self.chosen_ = self._task(prepared, space, labels), {}
        if units is not None and AUTO.test(self.standardize_targets):
            self.chosen_["standardize_targets"] = True
        missing = int((task.problem.repeats == 0).sum()) if self._interpolates else None
        task.problem.design.require_fit(FOLDS * self._validates, missing)
        given = as_any_kernel(self.kernel)
        if self._validates and as_operator(given).needs_labels and not task.scheme.sharp:
            kernel = with_scalars(given, lambda own, at: self._scaled(prepared, task, own, at))
            task = self._task(prepared, space := self._space(prepared, kernel, labels)[0], labels)
            self.chosen_["kernel"] = as_plain(kernel)
        if self._loss.is_open:
            self.chosen_["loss"] = as_plain(task.labels.loss)
        self.alpha_max_, self.cv_alphas_, self.cv_losses_ = task.alpha_max, *np.empty((2, 0))
        if not self._validates:
            if self.alpha_ratio:
                return space, task, task.weight(self.alpha_ratio * task.alpha_max)
            return space, task, 0.0 if self._interpolates else float(self.alpha)
        found = task.validate()
        self.cv_alphas_, self.cv_losses_ = np.array(list(found.losses.items())).T
        self.chosen_["alpha"], self._cut = task.weight(found.alpha), found.cut
        if found.cut:
            warnings.warn(f"The {CUT}", ConvergenceWarning, stacklevel=4)
        return space, task, self.chosen_["alpha"]

    def _scaled(
        self, prepared: LassoInputs, task: LassoTask, kernel: Kernel, output: int | None
    ) -> Kernel:
        y = task.labels.inliers
        if output is not None:
            y = y[:, twice(np.array([output])) if task.space.paired else [output]]
        return prepared.cache(validated_scale, kernel, prepared.inputs, y, task.fit_intercept)

    def _minimise(
        self,
        prepared: LassoInputs,
        task: LassoTask,
        weight: float,
        starts: int,
        earlier: Starts | None = None,
    ) -> LassoFit:
        if not self._loss.proximal:
            count = 1 if self.convex else starts
            found = task.descend(weight, self._start_design, count, earlier)
        elif self._interpolates:
            found = task.solve(None, None)
        else:
            space = task.space
            keywords = space.p, space.coupling, space.scalars, task.problem.loss, task.scheme
            last = prepared.cache(_LastFit, task.labels.table, task.fit_intercept, *keywords)
            last.fit = (found := task.solve(weight, last.fit)).fit
        if found.fit.status != Status.CONVERGED:
            warnings.warn(_failure(found.fit), ConvergenceWarning, stacklevel=2)
        return found

    def restore(self, prepared: LassoInputs, arrays: NamedArrays) -> Self:
        spec = json.loads(arrays["kernel"].item()) if "kernel" in arrays else prepared.kernel
        return self._become(prepared, as_any_kernel(spec), arrays)

    def _become(self, prepared: LassoInputs, kernel: AnyKernel, arrays: NamedArrays) -> Self:
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(prepared.encoder.attributes, _encoder=prepared.encoder)
        self._inputs, self._filler, self._arrays = prepared.inputs, prepared.filler, arrays
        self._uninformed = arrays.get("uninformed", np.arange(0))
        self.kernel_ = kernel
        self.coupling_, self.centres_ = arrays["coupling"], arrays.get("centres", self._inputs)
        self.dual_coef_, self.intercept_ = arrays["coef"], arrays["intercept"][()]
        self.alpha_, outputs = float(arrays["alpha"]), self.dual_coef_.shape[1]
        self.support_ = np.flatnonzero(self.dual_coef_.any(axis=1))
        coupled = not np.array_equal(self.coupling_, np.eye(outputs))
        space = BanachSpace(kernel, self.p, self.coupling_ if coupled else None)
        kind = SharpFunction if self._scheme.sharp else Function
        self.function_: Any = kind(
            space, self.centres_[self.support_], self.dual_coef_[self.support_]
        )
        self._flat, kernels = not np.ndim(self.intercept_), [as_operator(kernel).localised(outputs)]
        model = HilbertModel(as_sample(self._inputs), Combinations.identity(outputs), kernels)
        # The Hilbert model of the same kernel tells how far a row is from the labels.
        self._model = model.on_pairs() if np.iscomplexobj(self.dual_coef_) else model
        return self

    def _read(self, X: Any) -> Sample:
        return as_sample(*self._encoder(X))

    def _outputs_at(self, sample: Sample) -> Array:
        values = self.function_(*sample.points).reshape(sample.rows, -1) + self.intercept_
        return paired(values) if self.is_complex else np.asarray(values)

    def _labelled(self, prepared: LassoInputs, y: Any) -> Labelled:
        table = label_table(prepared, y).astype(self.dual_coef_.dtype)
        outputs = Combinations.identity(table.shape[1])
        return Labelled(self._model.sample, outputs, table, [Squared()], True, False)


def _failure(fit: Fit) -> str:
    if not fit.alpha:
        return (
            "The kernel matrix is too ill-conditioned to show the interpolant of least norm. This "
            f"fit misses a label by {fit.residual:.1e}. Give an alpha above 0, or a smaller scale."
        )
    return (
        f"The group lasso ended as {fit.status.name} at alpha={fit.alpha:.3g}, with a duality gap "
        f"of {fit.residual:.1e} on an objective of {fit.objective:.3g}. Give a larger alpha or tol."
    )
