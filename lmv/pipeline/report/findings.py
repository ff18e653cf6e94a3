"""The answers in a store, for the page and the terminal alike."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from lmv.arrays import Array, Indices
from lmv.pipeline.run.jobs import AS_JSON
from lmv.pipeline.store.read import Store
from lmv.pipeline.study.settings import Study
from lmv.pipeline.study.sweep import SAMPLE, dimension, show
from lmv.solution import Status

_EDGE_SHARE = 0.05  # of a sampled range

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
_WHY_IT_DOES_NOT = (
    "This model lives in a Hilbert space, where the representer theorem holds for every kernel, so "
    "the verdict does not affect the fit. The Lebesgue constant tells how much interpolation with "
    "this kernel could amplify errors in the labels."
)


_NO_REGULARISER = (("gamma_w", 0), ("graph", "none"))  # the graph may still be in the kernel


class Answer:
    """The outcome for one value of the compared keys. Arrays have an element for each seed."""

    def __init__(self, store: Store, winners: Indices) -> None:
        study, first = store.study, int(winners[0])
        self.winners, self.group = winners, study.describe(first, study.compared[:-1])
        chosen = [
            f"{key} (learnt)" if key in AS_JSON else f"{key}={show(value)} (auto)"
            for key, value in store.chosen(first).items()
            if value is not None and (key, value) not in _NO_REGULARISER
        ]
        self.setting = ", ".join(filter(None, [study.describe(first, study.competing), *chosen]))
        """The first seed's, with what "auto" chose."""
        places = np.array(np.unravel_index(winners, study.shape))
        competing = places[list(study.competing)]
        self.agreeing = int((competing == competing[:, :1]).all(axis=0).sum())
        self.edges = list(_edges(study, first))
        self.validation = _errors(store, "validation_error", winners, places)
        self.test = _errors(store, "test_error", winners, places)
        self.tested = not np.isnan(self.test["lmv"]).all()
        self.blind = bool(study.competing and np.isnan(self.validation["lmv"][0]))
        """Whether settings competed, but had no validation error to be ranked by."""


def _errors(store: Store, name: str, winners: Indices, places: Indices) -> dict[str, Array]:
    """Of "lmv" and of each baseline."""
    baselines = store.data[f"baseline_{name}"].values[tuple(places[store.study.compared])]
    constant = "commonest class" if store.data.attrs["metric"] == "error_rate" else "mean"
    names = [n.replace("_", " ").replace("constant", constant) for n in store.data.baseline.values]
    return {"lmv": store.flat(name)[winners], **dict(zip(names, baselines.T, strict=True))}


def _edges(study: Study, number: int) -> Iterator[str]:
    """The keys whose selected value is the smallest or the largest that was tried."""
    for i in study.competing:
        for key, values in study.axes[i].values.items():
            value = values[study.place(number)[i]]
            ordered = len(values) > 1 and all(type(v) in (int, float) for v in values)
            if not ordered or value in (0, math.inf):  # nothing lies past those
                continue
            slack = _EDGE_SHARE * len(values) * (study.axes[i].name == SAMPLE)
            if sum(v < value for v in values) <= slack:
                yield f"{dimension(key)} at its lowest"
            if sum(v > value for v in values) <= slack:
                yield f"{dimension(key)} at its highest"


class Findings:
    def __init__(self, store: Store) -> None:
        self.store, self.study, self.data = store, store.study, store.data
        self.metric = str(store.data.attrs["metric"])
        self.failed = store.flat("failed")
        won, rivals = store.flat("selected") & ~self.failed, self.study.rivals()
        by_group = rivals.reshape(-1, self.study.spec.seeds * rivals.shape[-1])
        self.groups = [group[won[group]] for group in by_group if won[group].any()]
        """For each value of the compared keys, the winners of the seeds that have one."""

    def answers(self, most: int) -> list[Answer]:
        return [Answer(self.store, winners) for winners in self.groups[:most]]

    def failures(self) -> list[tuple[int, str, str]]:
        """Each distinct message with its count and its first setting, the commonest first."""
        numbers = np.flatnonzero(self.failed)
        messages = self.store.flat("message")[numbers].tolist() if len(numbers) else []
        firsts = dict(zip(reversed(messages), reversed(numbers.tolist()), strict=True))
        counts = Counter(messages).most_common()
        return [(count, self.study.describe(firsts[text]), text) for text, count in counts]

    def baseline_failures(self) -> list[str]:
        return sorted(set(self.data["baseline_message"].values.flat) - {""})

    def tally(self) -> str:
        size, flat = self.study.size, self.store.flat
        stopped = np.count_nonzero((flat("best_status") != Status.CONVERGED) & ~self.failed)
        parts = [f"{size:,} setting{'s' * (size > 1)}", f"{self.failed.sum():,} failed"]
        parts += [f"{stopped:,} not converged"] if stopped else []
        return ", ".join([*parts, f"{flat('certified').sum():,} certified"])

    def verdicts(self) -> Counter[str]:
        return Counter(self.store.flat("admissibility")[~self.failed].tolist())

    def meaning(self, verdict: str) -> str:
        """What a verdict means for this model type."""
        return _WHY_IT_MATTERS[verdict] if "domain_gap" in self.data else _WHY_IT_DOES_NOT

    def approximations(self) -> list[str]:
        """What was not solved exactly."""
        if not (used := self.store.landmarks).any():
            return []
        notes = [
            f"{np.count_nonzero(used):,} of {len(used):,} settings restricted the function to at "
            f"most {used.max():,.0f} landmarks. Their bounds and certificates speak of that "
            "restricted problem."
        ]
        if (recall := np.nanmin(self.store.flat("neighbor_recall"))) < 1:
            notes.append(
                f"Their graphs use approximate neighbours, with a recall of {recall:.1%} or more."
            )
        return notes


def spread(errors: Array) -> str:
    """The mean over seeds, with the standard deviation where there are several."""
    known = errors[~np.isnan(errors)]
    if len(known) < 2:
        return f"{known[0]:.4g}" if len(known) else "–"
    return f"{known.mean():.4g} ± {known.std(ddof=1):.2g}"
