"""Sparse multi-task regression in a kernel Banach space with a group-lasso norm."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from lmv.arrays import Array, Indices, NamedArrays
from lmv.banach.design import Design
from lmv.banach.interpolation import interpolate
from lmv.banach.path import FOLDS, RATIOS, cross_validate
from lmv.banach.problem import Fit, LassoProblem, as_convex_loss
from lmv.banach.spaces import BanachSpace, Function
from lmv.banach.working_set import Solver
from lmv.errors import InputError
from lmv.estimators.gaps import Filler
from lmv.estimators.labelled import Labelled
from lmv.estimators.regressor import Regressor
from lmv.estimators.targets import as_targets
from lmv.hilbert.model import Combinations, HilbertModel
from lmv.hilbert.sample import Sample
from lmv.kernels import Kernel, Separable, as_kernel
from lmv.kernels.base import KERNEL
from lmv.linalg.cache import Cache
from lmv.linalg.matrices import as_invertible
from lmv.linalg.norms import EXPONENT
from lmv.losses import Squared
from lmv.rules import AUTO, FLAG, NON_NEGATIVE, NONE, POSITIVE, Rule, one_of, parsed
from lmv.solution import Solution, Starts, Status
from lmv.specs import keyword

_MATRIX = Rule(lambda v: not isinstance(v, str) and as_invertible(v).size, "an invertible matrix")
_WARM_PROBLEMS = 32  # enough for the folds of a few settings that share a path


@dataclass(frozen=True, eq=False)
class LassoInputs:
    inputs: Array
    names: Any
    kernel: Kernel
    filler: Filler
    cache: Cache = field(default_factory=lambda: Cache(_WARM_PROBLEMS))


class _LastFit:
    """Where the next α of a sweep starts. It is cached by all else that sets a problem apart."""

    def __init__(self, labels: Array, *keywords: object) -> None:
        self.fit: Fit | None = None
        self.nbytes = labels.nbytes  # of the fit's dual point


@dataclass(eq=False, repr=False)
class GroupLassoRegressor(Regressor[LassoInputs]):
    """Minimises (1/m) Σ V(y_i, f(x_i)) + α Σ ‖c_i‖_p, where f(x) = Σ k(x, x_i) A c_i + b.

    The sums run over the m rows that have a label. NaN in y is a missing component.

    Parameters
    ----------
    kernel : a scalar kernel, or its name or mapping.
    p : the norm of a row of coefficients, from 1 to "inf".
    alpha : the weight α. 0 gives the interpolant of least norm, and "auto" cross-validates.
    alpha_ratio : α / α_max, in place of `alpha`.
    coupling : the invertible matrix A, "correlation" for that of the labels, or None for I.
    loss : a convex loss, or its name.
    fit_intercept : whether to fit b, which is not penalised.
    tol : the duality gap to reach, relative to the objective.
    """

    kernel: Any = keyword(KERNEL, "exponential")
    p: float | str = keyword(EXPONENT, 2)
    alpha: float | str = keyword(NON_NEGATIVE | AUTO, "auto")
    coupling: Any = keyword(NONE | one_of("correlation") | _MATRIX, None)
    loss: Any = keyword(parsed(as_convex_loss), "squared")
    fit_intercept: bool = keyword(FLAG, True)
    tol: float = keyword(POSITIVE, 1e-6)
    alpha_ratio: float | None = keyword(NON_NEGATIVE | NONE, None)

    name = "group_lasso"
    per_setting = ("coupling", "loss", "fit_intercept", "p", "tol", "alpha", "alpha_ratio")
    path_keys = ("alpha", "alpha_ratio")

    def check_params(self) -> None:
        super().check_params()
        if self.alpha_ratio is not None and self.alpha != "auto":
            raise InputError("alpha_ratio: this and `alpha` both set α. Give only one of them.")

    def prepare(self, X: Any) -> LassoInputs:
        filler = Filler(views := [self._points(X, reset=True)])
        (inputs,) = filler(views)
        names = getattr(self, "feature_names_in_", None)
        kernel = as_kernel(self.kernel).resolved(inputs)
        _check_inputs(kernel, inputs)
        return LassoInputs(inputs, names, kernel, filler)

    def check_data(self, prepared: LassoInputs, y: Any) -> None:
        targets = as_targets(y, len(prepared.inputs))
        self._space(prepared, labels := targets.reshape(len(targets), -1))
        Design(prepared.kernel, prepared.inputs[~np.isnan(labels).all(axis=1)]).require_fit()

    def solve(self, prepared: LassoInputs, y: Any, earlier: Starts | None = None) -> Self:
        targets = as_targets(y, len(prepared.inputs))
        labels = targets.reshape(len(targets), -1)
        validates = self.alpha == "auto" and self.alpha_ratio is None
        solver = Solver(problem := self._problem(prepared, labels, FOLDS if validates else 0))
        self.alpha_max_ = solver.alpha_max
        fit = self._fit(prepared, solver, labels, self._choose_alpha(solver))
        coef = np.zeros(labels.shape)
        coef[problem.samples[problem.design.firsts[fit.rows]]] = fit.coef
        self.restore(
            prepared,
            {
                "coef": coef,
                "intercept": (fit.intercept + problem.offset).reshape(targets.shape[1:]),
                "coupling": problem.space.matrix(problem.outputs),
                "labelled": np.sort(problem.samples),
                "alpha": np.array(fit.alpha),
            },
        )
        starts = Starts.single([*fit.earlier, fit.objective], fit.residual, fit.status)
        self.solution_ = Solution(
            coef, fit.objective, fit.residual, fit.status, fit.lower_bound, starts
        )
        self.objective_, self.gap_ = fit.objective, self.solution_.gap
        self.n_iter_ = len(fit.earlier)
        self.domain_gap_, self.domain_gap_exact_ = problem.domain_gap(fit)
        outputs = self._outputs_at(self._model.sample)
        self._arrays["uninformed"] = self._uninformed = self._find_uninformed(labels, outputs)
        self.transduction_ = self._decode(self._blanked(outputs))
        return self.with_labels(prepared, y)

    def path(self, X: Any, y: Any, ratios: Iterable[float] = tuple(RATIOS[:13])) -> list[Self]:
        """A fitted copy for each α / α_max, the largest first. Each starts from the one before."""
        models = [clone(self).set_params(alpha="auto", alpha_ratio=ratio) for ratio in ratios]
        for model in models:
            model.check_params()
        prepared = clone(self).prepare(X)
        models.sort(key=lambda model: -model.alpha_ratio)
        return [model.solve(prepared, y) for model in models]

    def held_outputs(self, prepared: LassoInputs, y: Any, folds: Indices) -> Array:
        targets = as_targets(y, len(prepared.inputs))
        labels, numbers = targets.reshape(len(targets), -1), folds.reshape(len(targets), -1)
        result = np.full(labels.shape, np.nan)
        for number in np.unique(numbers[numbers >= 0]):
            hidden = numbers == number
            rest = as_targets(np.where(hidden, np.nan, labels), len(labels))
            problem = self._problem(prepared, rest)
            fit = self._fit(prepared, Solver(problem), rest, self.alpha_)
            rows = hidden.any(axis=1)
            result[hidden] = problem.predict(fit, prepared.inputs[rows])[hidden[rows]]
        return result

    def kernel_sets(self) -> list[tuple[Kernel, Array]]:
        return [(self.kernel_, self._inputs[self._arrays["labelled"]])]

    def facts(self) -> dict[str, float]:
        return {
            "alpha": self.alpha_,
            "alpha_max": self.alpha_max_,
            "support_size": float(len(self.support_)),
            "domain_gap": self.domain_gap_,
            "domain_gap_exact": float(self.domain_gap_exact_),
        }

    def to_arrays(self) -> NamedArrays:
        return dict(self._arrays)

    @property
    def _interpolates(self) -> bool:
        """α is also 0 as a share of α_max = 0, but then C = 0 is the answer."""
        return 0 in (self.alpha, self.alpha_ratio)

    def _problem(self, prepared: LassoInputs, labels: Array, folds: int = 0) -> LassoProblem:
        space, loss = self._space(prepared, labels), as_convex_loss(self.loss)
        problem = LassoProblem(space, prepared.inputs, labels, loss, bool(self.fit_intercept))
        missing = int((problem.repeats == 0).sum()) if self._interpolates else None
        problem.design.require_fit(folds, missing)
        return problem

    def _space(self, prepared: LassoInputs, labels: Array) -> BanachSpace:
        self._require_signs(labels, as_convex_loss(self.loss))
        coupling, outputs = self.coupling, labels.shape[1]
        if isinstance(coupling, str):
            _MATRIX.check("coupling 'correlation'", coupling := self.correlation(labels))
        if coupling is not None and len(coupling) != outputs:
            raise InputError(
                f"coupling: a {len(coupling)}×{len(coupling)} matrix does not fit {outputs} "
                "outputs. Give it a row and a column for each."
            )
        return BanachSpace(prepared.kernel, self.p, coupling)

    def _choose_alpha(self, solver: Solver) -> float:
        self.chosen_ = {}
        self.cv_alphas_ = self.cv_losses_ = np.empty(0)
        if self.alpha_ratio is not None:
            return self.alpha_ratio * solver.alpha_max
        if self.alpha != "auto":
            return float(self.alpha)
        losses = cross_validate(solver.problem, solver.alpha_max)
        self.cv_alphas_, self.cv_losses_ = np.array(list(losses)), np.array(list(losses.values()))
        self.chosen_["alpha"] = best = min(losses, key=lambda alpha: losses[alpha])
        return best

    def _fit(self, prepared: LassoInputs, solver: Solver, labels: Array, alpha: float) -> Fit:
        problem = solver.problem
        if self._interpolates:
            fit = interpolate(problem, self.tol)
        else:
            keywords = problem.space.p, problem.space.coupling, problem.loss, problem.fit_intercept
            last = prepared.cache(_LastFit, labels, *keywords)
            fit = last.fit = solver.solve(alpha, self.tol, last.fit)
        if fit.status != Status.CONVERGED:
            warnings.warn(_failure(fit), ConvergenceWarning, stacklevel=2)
        return fit

    def restore(self, prepared: LassoInputs, arrays: NamedArrays) -> Self:
        self.n_features_in_ = prepared.inputs.shape[1]
        self.feature_names_in_ = prepared.names
        if prepared.names is None:
            del self.feature_names_in_
        self._inputs, self._filler, self._arrays = prepared.inputs, prepared.filler, arrays
        self._uninformed = arrays.get("uninformed", np.arange(0))
        self.kernel_, self.coupling_ = prepared.kernel, arrays["coupling"]
        self.coef_, self.intercept_ = arrays["coef"], arrays["intercept"][()]
        self.alpha_ = float(arrays["alpha"])
        self.support_ = np.flatnonzero(self.coef_.any(axis=1))
        space = BanachSpace(self.kernel_, self.p, self.coupling_)
        self.function_ = Function(space, self._inputs[self.support_], self.coef_[self.support_])
        self._flat, outputs = not np.ndim(self.intercept_), self.coef_.shape[1]
        kernels = [Separable(self.kernel_).localised(outputs)]
        self._model = HilbertModel(
            _as_sample(self._inputs), Combinations.identity(outputs), kernels
        )
        """The Hilbert model of the same kernel, which tells how far a row is from the labels."""
        return self

    def _sample(self, X: Any) -> Sample:
        return _as_sample(*self._filler([self._points(X, reset=False)]))

    def _points(self, X: Any, reset: bool) -> Any:
        return validate_data(self, X, dtype=np.float64, reset=reset, ensure_all_finite="allow-nan")

    def _positions(self) -> list[Indices]:
        return [np.arange(self.n_features_in_)]

    def _outputs_at(self, sample: Sample) -> Array:
        return np.asarray(self.function_(*sample.points).reshape(sample.rows, -1) + self.intercept_)

    def _labelled(self, prepared: LassoInputs, y: Any) -> Labelled:
        table = as_targets(y, len(prepared.inputs)).reshape(len(prepared.inputs), -1)
        sample, combinations = self._model.sample, self._model.combinations
        return Labelled(sample, combinations, table, [Squared()], True, False)


def _as_sample(inputs: Array) -> Sample:
    return Sample([inputs], np.ones(1), np.zeros(len(inputs), dtype=np.intp))


def _check_inputs(kernel: Kernel, inputs: Array) -> None:
    """Tries the kernel on the outermost points, since a user's own may check nothing in advance."""
    if kernel.interval:
        low, high = kernel.interval
        if inputs.shape[1] != 1 or inputs.min() < low or inputs.max() > high:
            raise InputError(
                f"{kernel!r} takes one input column from {low:g} to {high:g}, not "
                f"{inputs.shape[1]} from {inputs.min():g} to {inputs.max():g}. Give another kernel."
            )
    kernel(inputs[np.union1d(inputs.argmin(axis=0), inputs.argmax(axis=0))])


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
