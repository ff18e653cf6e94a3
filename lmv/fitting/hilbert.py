"""The fit of every Hilbert model, in four steps.

1. `scale_labels` standardises y, and gives a robust loss its width.
2. `learn_model` has the spec's structure learn the kernels.
3. `pose` sets γ_A and γ_W, after which nothing in the problem (2.14) is left to choose.
4. `_minimise` solves it. By default it is also solved under each draw of the learnt kernel, and
   the mixture of those solves predicts.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lmv import progress
from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.fitting.fitted import Fitted, SolveReport
from lmv.fitting.function import HilbertFunction
from lmv.fitting.gammas import Regularisers, choose_regulariser
from lmv.fitting.inputs import Preparation
from lmv.fitting.labelled import Labelled
from lmv.fitting.measured import Unhonoured
from lmv.fitting.posed import LearntModel, Posed
from lmv.fitting.spec import HilbertSpec
from lmv.fitting.targets import Targets
from lmv.gp.blocks.base import Solve
from lmv.gp.labels import Likelihoods, has_groups, is_probit
from lmv.hilbert.model import HilbertModel, Regulariser
from lmv.hilbert.reduction import TOLERANCE, Objective
from lmv.hilbert.sample import Sample
from lmv.hilbert.solve import search, solve
from lmv.linalg.cache import Cache
from lmv.losses import Loss
from lmv.rules import AUTO
from lmv.solution import Solution, Starts, Status
from lmv.specs import plain

_NO_LIKELIHOOD = (
    "this fit has none. That takes likelihood='auto', the squared loss, real and standardised "
    "targets that are no curves, one kernel on all views and regions, no regulariser's graph, "
    "landmarks or given coupling, and for several targets the default kernel"
)


def fit(
    spec: HilbertSpec, prepared: Preparation, targets: Targets, earlier: Starts | None = None
) -> Fitted:
    labelled = scale_labels(spec, prepared, targets)
    learnt = learn_model(spec, prepared, targets, labelled)
    posed = pose(spec, learnt, labelled, prepared.cache)
    solution, latents, recall = _minimise(posed, prepared.cache, earlier)
    structure = spec.structure
    function = learnt.function(solution.coef, labelled.scaling, posed.regulariser)
    if posed.likelihoods:
        mixture, solves = posed.mixture().solved()
        function = replace(function, mixture=mixture)
        solution = _solution_of_draws(solves, len(mixture.y))
    if not solution.converged:
        warnings.warn(
            f"The best start ended as {solution.status.name.lower()}, with a residual of "
            f"{solution.residual:.1e}. A larger gamma_a makes the problem easier.",
            ConvergenceWarning,
            stacklevel=5,
        )
    sample = _with_groups(posed.model.sample, targets)
    outputs = function(sample) if latents is None else function.outputs(sample, latents)
    solution = replace(solution, coef=structure.coefficients(function))
    losses = structure.loss_keywords(spec.losses, labelled.losses, learnt.chosen)
    keywords = {**learnt.chosen, **losses}
    if posed.likelihoods and spec.likelihood == "auto":
        keywords["likelihood"] = plain(posed.likelihoods)
    return Fitted(
        spec,
        prepared.inputs,
        targets,
        function,
        uninformed=np.arange(0) if spec.as_published else targets.uninformed(outputs),
        chosen=_chosen_gammas(spec, posed.regulariser) | keywords,
        kernel_used_labels=any(keywords.values()),
        report=SolveReport(solution, outputs, structure.facts(posed, recall), recall),
    )


def scale_labels(
    spec: HilbertSpec,
    prepared: Preparation,
    targets: Targets,
    learn: bool = True,
    expects_gaps: bool = False,
) -> Labelled:
    """The labels as the solver sees them. Without `learn`, no loss is given a width."""

    def under(losses: Sequence[Loss]) -> Labelled:
        return prepared.cache(
            Labelled,
            prepared.sample,
            targets.combinations,
            targets.table,
            losses,
            standardize=spec.standardize_targets,
            classes=bool(spec.classes),
            expects_gaps=expects_gaps,
            curve=spec.structure.is_curve,
            measures=targets.measures,
            bounds=targets.bounds if targets.stops_at_bounds else None,
        )

    labelled = under(spec.losses)
    if not (learn and spec.learns_widths):
        return labelled
    # Where each output has a noise of its own, the noisiest must not set the width of all.
    one_loss = all(loss == spec.losses[0] for loss in spec.losses)
    by_output = spec.coupling == "auto" and targets.combinations.plain and one_loss
    return under([labelled.with_width(loss, by_output) for loss in spec.losses])


def learn_model(
    spec: HilbertSpec,
    prepared: Preparation,
    targets: Targets,
    labelled: Labelled,
    learn: bool = True,
) -> LearntModel:
    """The model with its learnt kernels, in real numbers."""
    if labelled.measures.needs_posterior and not isinstance(spec.likelihood, tuple):
        _require_likelihood(spec, prepared, targets, labelled)
    learnt = spec.structure.learn_model(spec, prepared, targets, labelled, learn)
    if targets.is_complex:
        learnt = learnt._replace(model=prepared.cache(HilbertModel.on_pairs, learnt.model))
    if isinstance(spec.likelihood, tuple):
        _require_mixable(spec, learnt.model, labelled, spec.likelihood)
        return learnt._replace(likelihoods=spec.likelihood)
    return learnt


def _with_groups(sample: Sample, targets: Targets) -> Sample:
    groups = targets.measures.groups
    return sample if groups is None else replace(sample, groups=groups)


def _require_likelihood(
    spec: HilbertSpec, prepared: Preparation, targets: Targets, labelled: Labelled
) -> None:
    """Refuse groups and censored labels, unless the model will be a mixture of the draws."""
    model = spec.structure.learn_model(spec, prepared, targets, labelled, False).model
    options = spec.learning_options(model.sample, labelled, targets.table.shape[1])
    given, *others = spec.structure.given_kernels(spec)
    is_one_function = model.sample.n_views == 1 and model.combinations.plain and not others
    is_free = spec.fixed_coupling(options) is None and options.averages(given, labelled.examples)
    if not (is_one_function and is_free):
        raise Unhonoured.of(labelled.measures, _NO_LIKELIHOOD)


def _require_mixable(
    spec: HilbertSpec, model: HilbertModel, labelled: Labelled, likelihoods: Likelihoods
) -> None:
    """Refuse a likelihood that is given beside other keywords than those it was chosen with."""
    if spec.classes:
        suits_labels = len(likelihoods) == 1 and is_probit(likelihoods)
    else:
        suits_labels = len(likelihoods) == labelled.table.shape[1] and not is_probit(likelihoods)
    suits_labels &= has_groups(likelihoods) == (labelled.measures.groups is not None)
    is_fixed = spec.gamma_a != "auto" and not spec.learns(labelled.table.shape[1])
    is_one_function = model.sample.n_views == 1 and model.combinations.plain
    if not (suits_labels and is_fixed and is_one_function and spec.can_average(labelled)):
        raise InputError(
            "likelihood: it goes only with the other keywords of `chosen_`, the squared loss and "
            "the targets and groups that it was learnt for. Set it to 'auto' or None."
        )


def pose(spec: HilbertSpec, learnt: LearntModel, labelled: Labelled, cache: Cache) -> Posed:
    regulariser = choose_regulariser(spec, learnt, labelled, cache)
    likelihoods = None if regulariser.landmarks else learnt.likelihoods
    if labelled.measures.needs_posterior and not likelihoods:
        raise Unhonoured.of(labelled.measures, _NO_LIKELIHOOD)
    posed = replace(posed_with(spec, learnt.model, labelled, regulariser), likelihoods=likelihoods)
    if likelihoods and spec.likelihood == "auto" and spec.gamma_a != "auto" and not spec.classes:
        return replace(posed, likelihoods=posed.mixture().calibrated().likelihoods)
    return posed


def posed_with(
    spec: HilbertSpec, model: HilbertModel, labelled: Labelled, regulariser: Regulariser
) -> Posed:
    labels = labelled.labels if spec.as_published else labelled.labels_with_guess
    return Posed(model, labelled, labels, regulariser, spec.search)


def problem(
    spec: HilbertSpec, prepared: Preparation, targets: Targets, expects_gaps: bool = False
) -> Posed:
    """The first three steps together."""
    labelled = scale_labels(spec, prepared, targets, expects_gaps=expects_gaps)
    return pose(spec, learn_model(spec, prepared, targets, labelled), labelled, prepared.cache)


class _Minimum(NamedTuple):
    solution: Solution
    latents: Array | None
    """The latent functions' values at the training rows, if the solve has them at hand."""
    neighbor_recall: float


def _minimise(posed: Posed, cache: Cache, earlier: Starts | None) -> _Minimum:
    model = posed.model
    how = posed.search
    options = how.starts, how.seed, how.method, how.certify, earlier, how.design
    if how.method == "cube":
        solution = solve(posed.dense(), *options)
        coef = model.unflatten(solution.coef)
        return _Minimum(replace(solution, coef=coef), None, 1.0)
    reduction = posed.reduction(cache)
    solution = solve(Objective(reduction, posed.labels), *options)
    if model.needs_values or posed.likelihoods:
        return _Minimum(solution, None, reduction.recall())
    return _Minimum(solution, reduction.fitted(solution.coef), reduction.recall())


def _solution_of_draws(solves: Sequence[Sequence[Solve]], labels: int) -> Solution:
    """The mean of the draws' objectives and bounds, with the worst of their residuals."""

    def by_draw(field: str) -> Array:
        return np.asarray(np.sum([[getattr(one, field) for one in own] for own in solves], axis=0))

    objective, at_zero, gap = (
        float(by_draw(field).mean()) / labels for field in ("objective", "at_zero", "gap")
    )
    residuals, terms = np.sqrt([by_draw("residual"), by_draw("terms")])
    status = Status.CONVERGED if np.all(residuals <= TOLERANCE * terms) else Status.STALLED
    residual = float(residuals.max())
    starts = Starts.single([objective], residual, status)
    return Solution(np.empty(0), objective, residual, status, objective - gap, starts, at_zero)


def _chosen_gammas(spec: HilbertSpec, regulariser: Regulariser) -> dict[str, Any]:
    """What γ_A, γ_W and its graph became, for each of them that was "auto".

    A learnt kernel on a graph is no part of that penalty, and stands under `kernel`.
    """
    given = {"gamma_a": spec.gamma_a, "gamma_w": spec.gamma_w, "graph": spec.graph}
    used = {
        "gamma_a": float(regulariser.gamma_a),
        "gamma_w": float(regulariser.gamma_w),
        "graph": "plain" if regulariser.gamma_w else "none",
    }
    return {key: used[key] for key, value in given.items() if AUTO.test(value)}


def check(spec: HilbertSpec, prepared: Preparation, targets: Targets) -> None:
    labelled = scale_labels(spec, prepared, targets, learn=False)
    model = learn_model(spec, prepared, targets, labelled, learn=False).model
    Regularisers(spec, model, labelled.pattern, prepared.cache)


def run_starts(spec: HilbertSpec, prepared: Preparation, targets: Targets, starts: range) -> Starts:
    posed = problem(spec, prepared, targets)
    how = spec.search
    objective = posed.dense() if how.method == "cube" else posed.objective(prepared.cache)
    return search(objective, starts, how.seed, how.method, how.design)


def held_out(fitted: Fitted, folds: Indices, cache: Cache) -> Array:
    spec, function = hilbert_parts(fitted)
    prepared = Preparation(fitted.inputs, cache)
    targets = fitted.targets
    held = np.full(targets.table.shape, np.nan, targets.table.dtype)
    has_learnt = fitted.kernel_used_labels and spec.learns(targets.table.shape[1])
    if has_learnt or function.mixture:
        for fold in progress.steps(np.unique(folds[folds >= 0]).tolist(), "Learning the folds"):
            hidden = folds == fold
            rows = np.flatnonzero(hidden.any(axis=1))
            rest = replace(targets, table=np.where(hidden, np.nan, targets.table))
            held[hidden] = _refitted_at(spec, prepared, rest, rows)[hidden[rows]]
        return held
    labelled = scale_labels(spec, prepared, targets)
    model = learn_model(spec, prepared, targets, labelled).model
    posed = posed_with(spec, model, labelled, function.regulariser)
    cells = labelled.pattern.rows, labelled.pattern.outputs
    held.view(np.float64)[cells] = posed.held_out(folds, cache)
    return held


def _refitted_at(
    spec: HilbertSpec, prepared: Preparation, targets: Targets, rows: Indices
) -> Array:
    """What a whole new fit to these labels predicts at these training rows."""
    if np.isnan(targets.table).all():
        return np.zeros(targets.table[rows].shape)
    posed = problem(spec, prepared, targets)
    function = posed.quick_function(prepared.cache)
    return targets.as_numbers(function(_with_groups(posed.model.sample, targets).take(rows)))


def hilbert_parts(fitted: Fitted) -> tuple[HilbertSpec, HilbertFunction]:
    """The spec and the function of a fit that is known to be a Hilbert model's.

    Further fits by that spec, such as the folds, are a mixture only if this one is.
    """
    assert isinstance(fitted.spec, HilbertSpec)
    assert isinstance(fitted.function, HilbertFunction)
    spec = fitted.spec if fitted.function.mixture else replace(fitted.spec, likelihood=None)
    return spec, fitted.function
