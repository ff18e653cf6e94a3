"""The fit of a group lasso: choose the targets' units, the kernel's scale and α, and then solve."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lmv.arrays import Array, Indices
from lmv.banach.design import Design
from lmv.banach.problem import Fit
from lmv.banach.selection.path import CUT, FOLDS, Validation
from lmv.banach.selection.scales import validated_scale, with_median_scales
from lmv.banach.spaces import BanachSpace
from lmv.errors import InputError
from lmv.fitting.fitted import Fitted, SolveReport
from lmv.fitting.inputs import Preparation
from lmv.fitting.lasso.function import LassoFunction
from lmv.fitting.lasso.spec import LassoSpec
from lmv.fitting.lasso.task import LassoFit, LassoTask, Screening, real_space
from lmv.fitting.targets import Targets, as_targets, correlation, in_unlike_units
from lmv.fitting.weights import loss_weights
from lmv.hilbert.sample import Sample
from lmv.kernels import Kernel, OperatorKernel, Separable
from lmv.kernels.operators import Change, as_operator
from lmv.linalg.cache import Cache
from lmv.linalg.matrices import as_invertible
from lmv.linalg.pairs import twice
from lmv.rules import Rule
from lmv.scaling import Scaling
from lmv.solution import Solution, Starts, Status
from lmv.specs import as_plain

MATRIX = Rule(lambda v: not isinstance(v, str) and as_invertible(v).size, "an invertible matrix")

_FOLD_STARTS = 8  # each start is a series of solves, and the first sets out from the inliers


@dataclass(frozen=True, eq=False)
class LassoReport(SolveReport):
    iterations: int = 0
    validation: Validation | None = None
    """The cross-validation that chose α, if one did."""


class _Choice(NamedTuple):
    """The problem, with everything that was "auto" made definite."""

    space: BanachSpace
    task: LassoTask
    weight: float
    """The factor of the penalty: α, or the paper's λ where φ is not the identity."""
    units: Array | None
    """What the targets are divided by, if they are."""
    chosen: dict[str, Any]
    validation: Validation | None = None


class _WarmStart:
    """Where the next α of a sweep starts. It is cached by all else that sets a problem apart."""

    def __init__(self, labels: Array, *keywords: object) -> None:
        self.fit: Fit | None = None
        self.nbytes = labels.nbytes  # the size of the fit's dual point


def fit(
    spec: LassoSpec, prepared: Preparation, targets: Targets, earlier: Starts | None = None
) -> Fitted:
    space, task, weight, units, chosen, validation = _choose(spec, prepared, targets)
    minimum = _minimise(spec, prepared.cache, task, weight, spec.search.starts, earlier)
    best = minimum.fit
    coef = task.coefficients(best, space, units)
    intercept = task.numbers(best.intercept + task.problem.offset)
    function = LassoFunction(
        prepared.sample,
        space.kernel,
        spec.p,
        spec.scheme.sharp,
        coupling=np.eye(coef.shape[1]) if space.coupling is None else space.coupling,
        coef=coef,
        intercept=intercept if units is None else intercept * units,
        alpha=float(best.alpha),
        labelled=np.sort(task.problem.samples),
        free_centres=best.centres if spec.scheme.free else None,
        units=units,
    )
    facts = {
        "alpha": function.alpha,
        "alpha_max": task.alpha_max,
        "support_size": float(len(function.support)),
        "domain_gap": minimum.domain_gap,
        "domain_gap_exact": float(minimum.exact),
    }
    if validation is not None:
        facts["path_cut"] = float(validation.cut)
    at_zero = 0.0 if spec.interpolates else task.at_zero
    bound = task.lower_bound(best)
    solution = Solution(
        coef, best.objective, best.residual, best.status, bound, minimum.starts, at_zero
    )
    outputs = function(prepared.sample)
    report = LassoReport(
        solution, outputs, facts, iterations=len(best.earlier), validation=validation
    )
    uninformed = targets.uninformed(outputs)
    return Fitted(spec, prepared.inputs, targets, function, uninformed, chosen, report=report)


def check(spec: LassoSpec, prepared: Preparation, targets: Targets) -> None:
    space = _space(spec, median_kernel(spec, prepared), targets.table)
    points = prepared.sample.points[0][targets.labelled_rows]
    Design(real_space(space, spec.scheme, targets.table, points.shape[1]), points).require_fit()


def run_starts(spec: LassoSpec, prepared: Preparation, targets: Targets, starts: range) -> Starts:
    if spec.convex:
        report = fit(spec, prepared, targets).report
        assert report
        return report.solution.starts[starts.start : starts.stop]
    choice = _choose(spec, prepared, targets)
    batches = choice.task.run(choice.weight, spec.search.start_design, starts)
    return Starts.join([outcomes for _, outcomes in batches])


def held_out(fitted: Fitted, folds: Indices, cache: Cache) -> Array:
    """Each fold is solved with the fit's kernel, units and α."""
    spec = fitted.spec
    function = fitted.function
    assert isinstance(spec, LassoSpec)
    assert isinstance(function, LassoFunction)
    points = function.sample.points[0]
    units = 1 if function.units is None else function.units
    labels = fitted.targets.table / units
    weights = _weights(function.sample, fitted.targets, cache)
    held = np.full_like(labels, np.nan)
    for fold in np.unique(folds[folds >= 0]):
        hidden = folds == fold
        rows = hidden.any(axis=1)
        rest = as_targets(np.where(hidden, np.nan, labels), len(labels))
        space = function.element.space
        if isinstance(spec.coupling, str):
            space = _space(spec, function.kernel, rest)
        task = _task(spec, cache, points, space, rest, weights)
        starts = min(spec.search.starts, _FOLD_STARTS)
        best = _minimise(spec, cache, task, function.alpha, starts).fit
        held[hidden] = task.numbers(task.problem.predict(best, points[rows]))[hidden[rows]]
    return np.asarray(held * units)


def is_complex(spec: LassoSpec, prepared: Preparation) -> bool:
    """Whether the kernel or the coupling has complex values."""
    is_complex_kernel = as_operator(spec.kernel).is_complex(prepared.sample.points[0])
    return is_complex_kernel or np.iscomplexobj(np.asarray(spec.coupling))


def median_kernel(spec: LassoSpec, prepared: Preparation) -> Kernel | OperatorKernel:
    """The spec's kernel with the median scales in place of each that it leaves open."""
    return prepared.cache(_with_medians, spec.kernel, prepared.sample)


def _with_medians(kernel: Kernel | OperatorKernel, sample: Sample) -> Kernel | OperatorKernel:
    points = sample.points[0]

    def resolve(scalar: Kernel, _output: int | None) -> Kernel:
        if scalar.interval:
            low, high = scalar.interval
            if points.shape[1] != 1 or points.min() < low or points.max() > high:
                raise InputError(
                    f"{scalar!r} takes one input column from {low:g} to {high:g}, not "
                    f"{points.shape[1]} from {points.min():g} to {points.max():g}. Give a `domain` "
                    "that covers them, or another kernel."
                )
        scalar = with_median_scales(scalar, points)
        # A user's kernel may check nothing, so it is tried on the outermost points.
        scalar(points[np.union1d(points.argmin(axis=0), points.argmax(axis=0))])
        return scalar

    return with_scalars(kernel, resolve)


def with_scalars(kernel: Kernel | OperatorKernel, change: Change) -> Kernel | OperatorKernel:
    """A scalar or an operator-valued kernel, with a change to each scalar kernel in it."""
    return change(kernel, None) if isinstance(kernel, Kernel) else kernel.with_scalars(change)


def _space(spec: LassoSpec, kernel: Kernel | OperatorKernel, labels: Array) -> BanachSpace:
    coupling: Any = spec.coupling
    outputs = labels.shape[1]
    if isinstance(kernel, OperatorKernel) and kernel.correlated:
        kernel = kernel.with_correlation(correlation(labels))
    if isinstance(kernel, Separable) and coupling is None:  # k B is k A, which solves faster
        matrix = np.eye(outputs) if kernel.coupling is None else np.array(kernel.coupling)
        if np.linalg.matrix_rank(matrix) == len(matrix):
            coupling = matrix
            kernel = kernel.kernel
    if isinstance(coupling, str):
        coupling = MATRIX.check("coupling 'correlation'", correlation(labels))
    if coupling is not None and len(coupling) != outputs:
        raise InputError(
            f"coupling: a {len(coupling)}×{len(coupling)} matrix does not fit {outputs} "
            "outputs. Give it a row and a column for each."
        )
    return BanachSpace(kernel, spec.p, coupling)


def _weights(sample: Sample, targets: Targets, cache: Cache) -> Array | None:
    weights = cache(loss_weights, sample, targets.table, targets.measures)
    if weights is None:
        return None
    return np.broadcast_to(weights, targets.table.shape).repeat(targets.parts, axis=1)


def _task(
    spec: LassoSpec,
    cache: Cache,
    points: Array,
    space: BanachSpace,
    labels: Array,
    weights: Array | None,
) -> LassoTask:
    if spec.robust:  # finding the outliers takes fits of its own, which a sweep shares
        screening = cache(Screening, points, labels, spec.loss)
    else:
        screening = Screening(points, labels, spec.loss)
    real = real_space(space, spec.scheme, labels, points.shape[1])
    return LassoTask(screening, real, spec.scheme, spec.fit_intercept, spec.tol, weights)


def _units(spec: LassoSpec, labels: Array) -> Array | None:
    loss = spec.loss
    possible = isinstance(spec.kernel, Kernel) and not loss.margin
    wanted = spec.standardize_targets
    if wanted == "auto":
        # A given α or width is in the labels' own unit.
        nothing_given = spec.validates and (loss.is_open or not loss.robust)
        wanted = possible and nothing_given and in_unlike_units(labels)
    if wanted and not possible:
        raise InputError("standardize_targets: this needs a scalar kernel, and no margin loss.")
    return Scaling.of(labels).spread if wanted else None


def _choose(spec: LassoSpec, prepared: Preparation, targets: Targets) -> _Choice:
    cache = prepared.cache
    points = prepared.sample.points[0]
    kernel = median_kernel(spec, prepared)
    units = _units(spec, targets.table)
    labels = targets.table if units is None else targets.table / units
    space = _space(spec, kernel, labels)
    weights = _weights(prepared.sample, targets, cache)
    task = _task(spec, cache, points, space, labels, weights)
    missing = int((task.problem.repeats == 0).sum()) if spec.interpolates else None
    task.problem.design.require_fit(FOLDS * spec.validates, missing)
    chosen: dict[str, Any] = {}
    if units is not None and spec.standardize_targets == "auto":
        chosen["standardize_targets"] = True
    if spec.validates and as_operator(spec.kernel).needs_labels and not spec.scheme.sharp:
        kernel = _with_validated_scales(spec.kernel, task, cache)
        space = _space(spec, kernel, labels)
        task = _task(spec, cache, points, space, labels, weights)
        chosen["kernel"] = as_plain(kernel)
    if spec.loss.is_open:
        chosen["loss"] = as_plain(task.labels.loss)
    if spec.alpha_ratio:
        return _Choice(space, task, task.weight(spec.alpha_ratio * task.alpha_max), units, chosen)
    if not spec.validates:
        return _Choice(space, task, 0.0 if spec.interpolates else float(spec.alpha), units, chosen)
    validation = task.validate()
    if validation.cut:
        warnings.warn(f"The {CUT}", ConvergenceWarning, stacklevel=6)
    chosen["alpha"] = task.weight(validation.alpha)
    return _Choice(space, task, chosen["alpha"], units, chosen, validation)


def _with_validated_scales(
    kernel: Kernel | OperatorKernel, task: LassoTask, cache: Cache
) -> Kernel | OperatorKernel:
    def validate(scalar: Kernel, output: int | None) -> Kernel:
        y = task.labels.inliers
        weights = task.weights
        if output is not None:
            columns = twice(np.array([output])) if task.space.paired else [output]
            y = y[:, columns]
            weights = None if weights is None else weights[:, columns]
        return cache(validated_scale, scalar, task.labels.inputs, y, task.fit_intercept, weights)

    return with_scalars(kernel, validate)


def _minimise(
    spec: LassoSpec,
    cache: Cache,
    task: LassoTask,
    weight: float,
    starts: int,
    earlier: Starts | None = None,
) -> LassoFit:
    if not spec.loss.proximal:
        count = 1 if spec.convex else starts
        minimum = task.descend(weight, spec.search.start_design, count, earlier)
    elif spec.interpolates:
        minimum = task.solve(None, None)
    else:
        space = task.space
        keywords = space.p, space.coupling, space.scalars, task.labels.loss, task.scheme
        warm = cache(_WarmStart, task.labels.table, task.weights, task.fit_intercept, *keywords)
        minimum = task.solve(weight, warm.fit)
        warm.fit = minimum.fit
    if minimum.fit.status != Status.CONVERGED:
        warnings.warn(_failure(minimum.fit), ConvergenceWarning, stacklevel=6)
    return minimum


def _failure(best: Fit) -> str:
    if not best.alpha:
        return (
            "The kernel matrix is too ill-conditioned to show the interpolant of least norm. This "
            f"fit misses a label by {best.residual:.1e}. Give an alpha above 0, or a smaller scale."
        )
    return (
        f"The group lasso ended as {best.status.name} at alpha={best.alpha:.3g}, with a duality "
        f"gap of {best.residual:.1e} on an objective of {best.objective:.3g}. Give a larger alpha "
        "or tol."
    )
