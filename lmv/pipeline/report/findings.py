"""The answers in a store, for the page and the terminal alike."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from lmv.arrays import Array, Indices
from lmv.banach.selection.path import CUT
from lmv.linalg.pairs import paired
from lmv.pipeline.run.assessment import LEVEL
from lmv.pipeline.run.jobs import AS_JSON
from lmv.pipeline.store.read import Store
from lmv.pipeline.study.generators import Inline
from lmv.pipeline.study.settings import Study
from lmv.pipeline.study.sweep import SAMPLE, dimension, show
from lmv.solution import Status

_EDGE_SHARE = 0.05  # This share of a sampled range, at either end, counts as its edge.

_AMONG_SAMPLES = (
    "the fit is optimal among functions with centres at the samples. domain_gap bounds what "
    "centres elsewhere could gain, unless it is sampled."
)
_WHY_IT_MATTERS = {
    "admissible": "Admissible: the representer theorem holds on these points, so no function with "
    "centres elsewhere does better.",
    "not_admissible": f"Not admissible: {_AMONG_SAMPLES}",
    "undetermined": f"Undetermined: {_AMONG_SAMPLES}",
}
_FREE = (
    "{}: centres off the samples may do better. A setting with free centres takes that gain, and "
    "is certified only where domain_gap is a bound."
)
_FEWEST_ROWS = 5  # Predictions are judged only on at least this many rows, over all seeds.
_NO_REGULARISER = (("gamma_w", 0), ("graph", "none"))  # the graph may still be in the kernel


class Answer:
    """The outcome for one value of the compared keys. Arrays have an element for each seed."""

    def __init__(self, store: Store, winners: Indices) -> None:
        study = store.study
        first = int(winners[0])
        self.store = store
        self.winners = winners
        self.group = study.describe(first, study.compared[:-1])
        chosen = [
            f"{key} (learnt)"
            if key in AS_JSON and value is not True
            else f"{key}={show(value)} (auto)"
            for key, value in store.chosen(first).items()
            if value is not None and (key, value) not in _NO_REGULARISER
        ]
        self.setting = ", ".join(filter(None, [study.describe(first, study.competing), *chosen]))
        """The first seed's selected setting, with the values that "auto" chose."""
        places = np.array(np.unravel_index(winners, study.shape))
        competing = places[list(study.competing)]
        self.agreeing = int((competing == competing[:, :1]).all(axis=0).sum())
        """How many seeds selected the same setting as the first."""
        self.edges = list(_edges(study, first))
        self._seeds = places[-1]
        self._indexer = {study.axes[i].name: places[i, 0] for i in study.compared[:-1]}
        self._cache: dict[str, Any] = {}
        self.validation = self._errors("validation_error")
        self.test = self._errors("test_error")
        self.tested = not np.isnan(self.test["lmv"]).all()
        self.role = "test" if self.tested else "validation"
        """Which labels the answer is judged by."""
        self.errors = self.test if self.tested else self.validation
        scored = ~np.isnan(store.flat(f"target_{self.role}_error")[winners]).all(axis=0)
        self.names = ["curves"] if study.has_curves else store.data.target.values.tolist()
        scored = scored.any(keepdims=True) if study.has_curves else scored
        self.targets = {int(t): str(self.names[t]) for t in np.flatnonzero(scored)}
        """The names of the scored targets, by index. All positions of a curve count as one."""
        self.unvalidated = bool(study.competing and np.isnan(self.validation["lmv"][0]))
        """Whether settings competed, but had no validation error to be ranked by."""

    @cached_property
    def has_verdict(self) -> bool:
        """Whether there are enough labels to tell how good the predictions are."""
        rows = (self.each("role") == ("test" if self.tested else "labelled")).any(axis=-1)
        return bool(rows.sum() >= _FEWEST_ROWS and not np.isnan(self.errors["lmv"]).all())

    @cached_property
    def best_baseline(self) -> str | None:
        """The baseline with the best mean error, among those that did not fail on any seed."""
        seeds = ~np.isnan(self.errors["lmv"])
        means = {
            name: self.store.metric.sign * errors[seeds].mean()
            for name, errors in self.errors.items()
            if name != "lmv" and seeds.any() and not np.isnan(errors[seeds]).any()
        }
        return min(means, key=means.__getitem__, default=None)

    def each(self, name: str) -> Any:
        """A variable of the selected settings, with the seeds along its first axis."""
        if name not in self._cache:
            self._cache[name] = self._as_shown(self.store.data[name].isel(self._indexer))
        return self._cache[name]

    def _as_shown(self, variable: Any) -> Any:
        """Reshape so that a curve's positions and a complex number's parts are further rows."""
        values = variable.values[self._seeds]
        curves = self.store.study.has_curves
        if variable.name == "test_coverage" and curves:
            levels = self.each("covering_level")
            counts = np.count_nonzero(~np.isnan(levels), axis=1)
            return np.sum(levels <= LEVEL, axis=1) / np.where(counts, counts, np.nan)
        if "row" not in variable.dims:
            return values
        if self.store.data.observed.dtype.kind == "c":
            pairs = paired(values) if np.iscomplexobj(values) else values.repeat(2, axis=-1)
            values = np.concatenate([pairs[..., ::2], pairs[..., 1::2]], axis=1)
        return values.reshape(len(values), -1, 1) if curves else values

    @property
    def parts_remark(self) -> str:
        is_complex: bool = self.store.data.observed.dtype.kind == "c"
        return " The real and the imaginary part of a label count as two labels." * is_complex

    def of_target(self, target: int) -> dict[str, Array]:
        """Each model's errors on one target, in that target's unit."""
        if self.store.study.has_curves:
            return self.errors
        by_model = self._errors(f"target_{self.role}_error")
        return {name: errors[..., target] for name, errors in by_model.items()}

    @cached_property
    def is_censored(self) -> bool:
        return "censored" in self.store.data and bool(self.each("censored").any())

    @cached_property
    def exact(self) -> Any:
        """The labels, but for those that are only limits."""
        observed = self.each("observed")
        return np.where(self.each("censored"), np.nan, observed) if self.is_censored else observed

    @cached_property
    def judged(self) -> Any:
        """The observed and predicted values of the labels of `role`, with the seeds concatenated.

        All other labels are missing. A store before format 3 has no validation predictions.
        """
        name = "prediction" if self.tested else "validation_prediction"
        if name not in self.store.data:
            return None
        predicted = self.each(name)
        missing = "" if self.store.metric.classes else np.nan
        has_prediction = predicted != "" if self.store.metric.classes else ~np.isnan(predicted)
        scored = self.each("role") == "test" if self.tested else has_prediction
        observed = np.where(scored, self.exact, missing)
        return np.concatenate(observed), np.concatenate(predicted)

    def _errors(self, name: str) -> dict[str, Array]:
        """One error variable, for "lmv" and for each baseline if the store has it for them."""
        errors = {"lmv": self.store.flat(name)[self.winners]}
        if f"baseline_{name}" in self.store.data:
            by_baseline = self.each(f"baseline_{name}").swapaxes(0, 1)
            errors |= zip(self._baselines, by_baseline, strict=True)
        return errors

    @cached_property
    def _baselines(self) -> list[str]:
        """The baselines' display names. One keeps its stored name where the two would clash."""
        names = self.store.data.baseline.values.tolist()
        constant = "commonest class" if self.store.metric.classes else "mean"
        words = {"constant": constant, "kernel_ridge": "kernel ridge"}
        return [name if words.get(name) in (None, *names) else words[name] for name in names]

    @cached_property
    def choices(self) -> dict[str, str]:
        """The swept values that each baseline selected for the first seed."""
        if "baseline_setting" not in self.store.data:
            return dict.fromkeys(self._baselines, "")
        return dict(zip(self._baselines, self.each("baseline_setting")[0].tolist(), strict=True))


def _edges(study: Study, number: int) -> Iterator[str]:
    """The keys whose selected value is the smallest or the largest that was tried."""
    for i in study.competing:
        for key, values in study.axes[i].values.items():
            value = values[study.place(number)[i]]
            ordered = len(values) > 1 and all(type(v) in (int, float) for v in values)
            if not ordered or value in (0, math.inf):  # No sweep can go beyond 0 or infinity.
                continue
            slack = _EDGE_SHARE * len(values) * (study.axes[i].name == SAMPLE)
            if sum(v < value for v in values) <= slack:
                yield f"{dimension(key)} at its lowest"
            if sum(v > value for v in values) <= slack:
                yield f"{dimension(key)} at its highest"


class Findings:
    """What a study's store shows as a whole, with an `Answer` for each compared value."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.study = store.study
        self.data = store.data
        self.metric = str(store.data.attrs["metric"])
        scored = np.isfinite(store.flat("target_validation_error")).any(axis=0)
        scored |= np.isfinite(store.flat("target_test_error")).any(axis=0)
        self.overall = overall(store, int(scored.sum()))
        self.needs_admissibility = "domain_gap" in self.data
        self.failed = store.flat("failed")
        self.stopped = (store.flat("best_status") != Status.CONVERGED) & ~self.failed
        """The settings that have a result, but did not converge."""
        won = store.flat("selected") & ~self.failed
        rivals = self.study.rivals()
        by_group = rivals.reshape(-1, self.study.spec.seeds * rivals.shape[-1])
        self.groups = [group[won[group]] for group in by_group if won[group].any()]
        """For each value of the compared keys, the winners of the seeds that have one."""

    @cached_property
    def search_axes(self) -> list[int]:
        """The swept axes that change how a minimum is sought, but not the problem itself."""
        axes = self.study.axes_with(["design", "method"])
        return [axis for axis in axes if self.study.shape[axis] > 1]

    @cached_property
    def about_solves(self) -> bool:
        """Whether the study asks about its solves, and not about its predictions.

        Such studies are the toy model, a comparison of starts, and a group lasso that sweeps its
        kernel over synthetic points and has no test.
        """
        study = self.study
        data = study.variants[0]
        if study.spec.model["type"] == "toy" or self.search_axes:
            return True
        synthetic = bool(data.generator) and (data.maker.random or isinstance(data.maker, Inline))
        untested = not (data.test or data.labelled)
        sweeps_kernel = bool(study.axes_with(["kernel"]))
        return self.needs_admissibility and sweeps_kernel and synthetic and untested

    def judges_predictions(self, answers: list[Answer]) -> bool:
        """Whether predictions are reported. A study of solves needs labels and a yardstick.

        The yardstick is a test or a baseline.
        """
        has_baselines = bool(self.data.sizes["baseline"])
        judged = (answer.has_verdict and (answer.tested or has_baselines) for answer in answers)
        return not self.about_solves or any(judged)

    def answers(self, most: int) -> list[Answer]:
        return [Answer(self.store, winners) for winners in self.groups[:most]]

    def failures(self) -> list[tuple[int, str, str]]:
        """Each distinct message with its count and its first setting, the commonest first."""
        numbers = np.flatnonzero(self.failed)
        messages = self.store.flat("message")[numbers].tolist() if len(numbers) else []
        firsts = dict(zip(reversed(messages), reversed(numbers.tolist()), strict=True))
        counts = Counter(messages).most_common()
        return [(count, self.study.describe(firsts[text]), text) for text, count in counts]

    def follow_up_failures(self) -> list[str]:
        names = [f"The baseline {name}" for name in self.data.baseline.values.tolist()]
        kinds = dict(zip(names, self.store.baseline_messages.T, strict=True))
        if "assessment_message" in self.data:
            kinds["A calibration"] = self.data.assessment_message.values
        return [
            f"{what} failed: {message}"
            for what, messages in kinds.items()
            for message in sorted(set(messages.flat) - {""})[:3]
        ] + self.store.baseline_warnings()

    def on_fewer_folds(self) -> list[str]:
        """The baselines that were validated on folds where lmv used leave-one-out."""
        if "baseline_folds" not in self.data:
            return []
        lmv_folds = self.data.validation_folds.where(self.data.selected)
        fewer = (self.data.baseline_folds > lmv_folds).any(lmv_folds.dims)
        return list(self.data.baseline.values[fewer.values].tolist())

    def tally(self) -> str:
        size = self.study.size
        stopped = np.count_nonzero(self.stopped)
        parts = [f"{size:,} setting{'s' * (size > 1)}", f"{self.failed.sum():,} failed"]
        parts += [f"{stopped:,} not converged"] if stopped else []
        return ", ".join(parts)

    def verdicts(self) -> Counter[str]:
        return Counter(self.store.flat("admissibility")[~self.failed].tolist())

    def meaning(self, verdict: str) -> str:
        """What a verdict means for the group lasso."""
        if verdict != "admissible" and self._frees_centres:
            return _FREE.format(verdict.replace("_", " ").capitalize())
        return _WHY_IT_MATTERS[verdict]

    @property
    def _frees_centres(self) -> bool:
        return "centres" in self.study.spec.sweep or self.study.spec.model.get("centres") == "free"

    def notes(self) -> list[str]:
        """All that a reader must know besides the results."""
        return [*self.data_notes(), *self.follow_up_failures(), *self.approximations()]

    def data_notes(self) -> list[str]:
        return list(json.loads(self.data.attrs.get("data_notes", "[]")))

    def approximations(self) -> list[str]:
        """Notes on whatever was not solved exactly."""
        cut = np.count_nonzero(self.store.flat("path_cut") == 1) if "path_cut" in self.data else 0
        if cut:
            return [f"In {cut:,} settings, the {CUT}"]
        used = self.store.landmarks
        if not used.any():
            return []
        notes = [
            f"{np.count_nonzero(used):,} of {len(used):,} settings restricted the function to at "
            f"most {used.max():,.0f} landmarks. Their bounds and certificates speak of that "
            "restricted problem."
        ]
        recall = np.nanmin(self.store.flat("neighbor_recall"))
        if recall < 1:
            notes.append(
                f"Their graphs use approximate neighbours, with a recall of {recall:.1%} or more."
            )
        return notes


def overall(store: Store, targets: int) -> str:
    """What the metric is called over this many targets together."""
    kind = "relative " if store.metric.has_unit else "mean "
    return (
        f"{kind if targets > 1 and not store.study.has_curves else ''}{store.data.attrs['metric']}"
    )


def spread(errors: Array) -> str:
    """The mean over seeds, with the standard deviation where there are several."""
    known = errors[~np.isnan(errors)]
    if not len(known):
        return "–"
    deviation = f" ± {known.std(ddof=1):.2g}" if len(known) > 1 else ""
    seeds = f" on {len(known)} of {len(errors)} seeds" * (len(known) < len(errors))
    return f"{known.mean():.4g}{deviation}{seeds}"
