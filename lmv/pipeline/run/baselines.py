"""A baseline or a competitor on trial, on the split and the folds of a selected setting."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import has_fit_parameter

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.fitting.fit import fit
from lmv.linalg.pairs import by_parts
from lmv.pipeline.data.cases import Case, Cases
from lmv.pipeline.data.competitors import CONSTANT, Competitor
from lmv.pipeline.data.foreign import Abilities, build
from lmv.pipeline.data.labels import SplitLabels
from lmv.pipeline.data.split import validated
from lmv.pipeline.run.trials import Trial, hold_out
from lmv.validation import fold_count

FOLDS_FOR_ONE_OUT = 10
"""In place of leave-one-out, for a competitor that would need too many new fits."""


def on_trial(cases: Cases, case: Case, name: str, setting: int, folds: int) -> dict[str, Any]:
    """Its errors, how many folds validated it, and its warning if a fit did not converge."""
    competitor = cases.competitors[name]
    dealt = cases.folds(case, folds)
    section = competitor.sections[setting]
    if not folds and dealt.max() >= competitor.most_left_out:
        folds = FOLDS_FOR_ONE_OUT
        dealt = cases.folds(case, folds)
    # A competitor that stopped early would flatter lmv, so that one warning is kept.
    with warnings.catch_warnings(record=True, action="ignore") as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        if name == CONSTANT:
            trial = constant(case, dealt)
        elif competitor.kind:
            rival_cases, rival = cases.rival(case.setting, name, section)
            prepared = rival_cases.prepared(rival)
            fitted = fit(rival.spec, prepared, rival_cases.y(rival, is_rival=True))
            trial = Trial.of(fitted, rival, dealt, hold_out(fitted, rival, dealt, prepared.cache))
        else:
            trial = _Foreign(cases, case, section, competitor).trial(dealt)
    warning = str(caught[0].message).partition("\n")[0] if caught else ""
    return trial.errors(case, dealt) | {"folds": folds and fold_count(dealt), "warning": warning}


def constant(case: Case, folds: Indices) -> Trial:
    """Each target's mean in the transformed units, or the classes' shares."""
    y = case.labels.y
    values = np.where(y[:, None] < 0, np.nan, np.eye(y.max() + 1)[y]) if y.ndim == 1 else y
    weights = 1.0 if case.source.weights is None else case.source.weights

    def hold_out(hidden: Indices) -> Array:
        means = partial(_means_without, np.broadcast_to(hidden, values.shape), weights)
        return np.asarray(by_parts(means, values))

    fitted = hold_out(np.full(1, -1))
    if case.labels.metric.probabilities:  # a share that falls with its hidden label ranks it last
        return Trial(fitted, fitted)
    return Trial(fitted, validated(case.source, case.split, folds, hold_out))


def _means_without(folds: Indices, weights: Array | float, values: Array) -> Array:
    """For each cell, its column's mean outside the cell's own fold."""
    known = ~np.isnan(values)
    means = np.empty(values.shape)
    for j, fold in enumerate(folds.T + 1):
        counts = np.bincount(fold, weights * known[:, j])
        sums = np.bincount(fold, weights * np.nan_to_num(values[:, j]))
        left_count = counts.sum() - counts[fold] * (fold > 0)
        left_sum = sums.sum() - sums[fold] * (fold > 0)
        means[:, j] = left_sum / np.where(left_count > 0, left_count, 1)
    return means


class _Foreign:
    """A scikit-learn estimator. It is made anew for each fit, and predicts only what is scored."""

    def __init__(
        self, cases: Cases, case: Case, section: dict[str, Any], competitor: Competitor
    ) -> None:
        section = _with_class_numbers(section, case.labels)
        self.new: Callable[[], Any] = lambda: build(section, cases.imports, case.setting.seed)
        standardize = competitor.standardize or case.setting.data.standardize
        self.case = case
        self.X = cases.filled_inputs(case.setting, standardize)
        self.able = Abilities.of(self.new())
        semi = competitor.semi_supervised
        self.semi_supervised = self.able.semi_supervised if semi is None else semi

    def trial(self, folds: Indices) -> Trial:
        known = self.case.split.known
        fitted = self._predict(known, np.asarray(self.case.split.test.any(axis=1)))
        hold_out = partial(
            self._held_out, np.zeros(fitted.shape, np.result_type(fitted, self.case.labels.y))
        )
        return Trial(fitted, validated(self.case.source, self.case.split, folds, hold_out))

    def _held_out(self, zeros: Array, folds: Indices) -> Array:
        held = zeros.copy()
        known = self.case.split.known
        for fold in np.unique(folds[folds >= 0]):
            hidden = folds == fold
            predicted = self._predict(known & ~hidden, hidden.any(axis=1))
            # A target with no label left is predicted as 0, as lmv does.
            np.copyto(held, np.nan_to_num(predicted), where=hidden)
        return held

    def _predict(self, known: Mask, rows: Mask) -> Array:
        """A table of all rows, in which these are filled in from the known labels."""
        labels = self.case.labels
        classes = self.case.source.has_classes
        table = np.zeros((len(rows), len(labels.classes) if classes else known.shape[1]))
        if not rows.any():
            return table
        if classes:
            estimator = self._fit(known[:, 0], labels.y, -1)
            seen = np.unique(labels.y[known[:, 0]])
            table[np.ix_(rows, seen)] = self._scores(estimator, self.X[rows], seen)
            return table
        return by_parts(partial(self._numbers, known, rows), labels.y)

    def _numbers(self, known: Mask, rows: Mask, labels: Array) -> Array:
        table = np.where(rows[:, None], np.nan, np.zeros(known.shape))
        for targets in self._together(known):
            y = labels[:, targets[0] if len(targets) == 1 and self.able.flat else targets]
            estimator = self._fit(known[:, targets[0]], y, np.nan)
            predicted = _finite(estimator.predict(self.X[rows]))
            table[np.flatnonzero(rows)[:, None], targets] = predicted.reshape(-1, len(targets))
        return table

    def _together(self, known: Mask) -> Iterator[list[int]]:
        """The targets of each fit: those with labels in the same rows, if it takes several."""
        groups: dict[object, list[int]] = {}
        for target in np.flatnonzero(known.any(axis=0)).tolist():
            key = known[:, target].tobytes() if self.able.joint else target
            groups.setdefault(key, []).append(target)
        return (group for group in groups.values() if self.case.source.tested[group].any())

    def _fit(self, labelled: Mask, y: Any, unlabelled: float) -> Any:
        estimator = self.new()
        if self.semi_supervised:
            estimator.fit(self.X.copy(), np.where(labelled, y.T, unlabelled).T)
        else:
            estimator.fit(self.X[labelled], y[labelled], **self._weights(estimator, labelled))
        return estimator

    def _weights(self, estimator: Any, rows: Mask) -> dict[str, Array]:
        """The study's weights with a mean of 1, if it has any and the estimator takes them."""
        weights = self.case.source.weights
        if weights is None or not has_fit_parameter(estimator, "sample_weight"):
            return {}
        return {"sample_weight": weights[rows] / weights[rows].mean()}

    def _scores(self, estimator: Any, X: Array, seen: Indices) -> Array:
        """A column for each class that the fit has seen."""
        if not self.case.labels.metric.probabilities:
            return 1.0 * np.equal.outer(np.ravel(estimator.predict(X)), seen)
        if hasattr(estimator, "predict_proba"):
            return _finite(estimator.predict_proba(X))
        decisions = _finite(estimator.decision_function(X))
        both = np.outer(decisions, [-1, 1]) if decisions.ndim == 1 else decisions
        return np.arctan(both) + np.pi / 2  # only their order is scored, and none may be below 0


def _with_class_numbers(spec: Any, labels: SplitLabels, weights: bool = False) -> Any:
    """An estimator is fitted to the classes' numbers, so each `class_weight` in it needs those."""
    if isinstance(spec, list):
        return [_with_class_numbers(part, labels, weights) for part in spec]
    if not isinstance(spec, dict):
        return spec
    if weights:
        return labels.class_weights(spec)
    return {
        key: _with_class_numbers(part, labels, key.rpartition("__")[2] == "class_weight")
        for key, part in spec.items()
    }


def _finite(predicted: Any) -> Array:
    """A metric would leave such rows out, and flatter the rest."""
    if not np.isfinite(values := np.asarray(predicted, np.float64)).all():
        raise InputError("it predicted a value that is no finite number.")
    return values
