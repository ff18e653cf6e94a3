"""The answers in a store, for the page and the terminal alike."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices
from lmv.pipeline.store.read import Store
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


@dataclass(frozen=True, eq=False)
class Answer:
    """The outcome for one value of the compared keys. Arrays have an element for each seed."""

    group: str
    winners: Indices
    """The selected settings of the seeds that have one."""
    setting: str
    """The first seed's, with what "auto" chose."""
    agreeing: int
    blind: bool
    """Whether settings competed, but had no validation error to be ranked by."""
    edges: list[str]
    validation: dict[str, Array]
    test: dict[str, Array]
    """Errors of "lmv" and of each baseline."""

    @property
    def tested(self) -> bool:
        return not np.isnan(self.test["lmv"]).all()


class Findings:
    def __init__(self, store: Store) -> None:
        self.store, self.study, self.data = store, store.study, store.data
        self.metric = str(store.data.attrs["metric"])
        self.failed = store.flat("failed")

    @cached_property
    def groups(self) -> list[Indices]:
        """The winners for each value of the compared keys, in the order of their seeds."""
        study, winners = self.study, self.store.winners
        winners = winners[~self.failed[winners]]
        places = np.array(np.unravel_index(winners, study.shape))[study.compared]
        order = np.lexsort(places[::-1])
        changes = np.flatnonzero(np.diff(places[:-1, order]).any(axis=0)) + 1
        return np.split(winners[order], changes)

    def answer(self, winners: Indices) -> Answer:
        study, first = self.study, int(winners[0])
        places = np.array(np.unravel_index(winners, study.shape))
        competing = places[list(study.competing)]
        chosen = [f"{key}={show(v)} (auto)" for key, v in self.store.chosen(first).items()]
        return Answer(
            group=study.describe(first, study.compared[:-1]),
            winners=winners,
            setting=", ".join(filter(None, [study.describe(first, study.competing), *chosen])),
            agreeing=int((competing == competing[:, :1]).all(axis=0).sum()),
            blind=bool(study.competing and np.isnan(self.store.flat("validation_error")[first])),
            edges=self._edges(first),
            validation=self._errors("validation_error", winners, places),
            test=self._errors("test_error", winners, places),
        )

    def answers(self, most: int) -> list[Answer]:
        return [self.answer(winners) for winners in self.groups[:most]]

    def _errors(self, name: str, winners: Indices, places: Indices) -> dict[str, Array]:
        baselines = self.data[f"baseline_{name}"].values[tuple(places[self.study.compared])]
        names = map(self._baseline_name, self.data["baseline"].values)
        return {"lmv": self.store.flat(name)[winners], **dict(zip(names, baselines.T, strict=True))}

    def _baseline_name(self, name: str) -> str:
        constant = "commonest class" if self.metric == "error_rate" else "mean"
        return constant if name == "constant" else name.replace("_", " ")

    def _edges(self, number: int) -> list[str]:
        """The keys whose selected value is the smallest or the largest that was tried."""
        edges, place = [], self.study.place(number)
        for i in self.study.competing:
            axis = self.study.axes[i]
            for key, values in axis.values.items():
                if len(values) < 2 or not all(type(v) in (int, float) for v in values):
                    continue
                value, slack = values[place[i]], _EDGE_SHARE * len(values) * (axis.name == SAMPLE)
                beyond = {
                    "lowest": sum(v < value for v in values),
                    "highest": sum(v > value for v in values),
                }
                for end, count in beyond.items():
                    if count <= slack and value not in (0, math.inf):  # nothing lies past those
                        edges.append(f"{dimension(key)} at its {end}")
        return edges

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
