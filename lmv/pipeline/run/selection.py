"""Which setting wins in each group, and the follow-up records that a finished sweep needs."""

import numpy as np

from lmv.arrays import Array, Indices
from lmv.pipeline.run.journal import AnyArray, Journal
from lmv.pipeline.run.plan import Plan, derived
from lmv.pipeline.study.settings import Study
from lmv.pipeline.study.sweep import from_the_middle


class Selection:
    def __init__(self, study: Study, plan: Plan, journal: Journal) -> None:
        self.entries = journal.find(plan.keys["key"])
        """Each setting's entry in the journal, or −1."""
        self.succeeded = ~journal.field("failed", self.entries, True)
        rivals = study.rivals()[..., from_the_middle(study.shape[i] for i in study.competing)]
        best = merits(journal, self.entries)[rivals].argmin(axis=-1, keepdims=True)
        self.winners = np.take_along_axis(rivals, best, -1).ravel()
        """A setting for each value of the compared keys and each seed. It has failed only if all
        of its rivals have."""
        self.selected = self.succeeded & np.isin(np.arange(study.size), self.winners)
        checks = _keys(journal.field("check", self.entries, b""), plan.code)
        winners = _keys(np.where(self.selected, plan.keys["key"], b""), "assessment")
        self.follow_ups = {"check": checks, "assessment": winners}
        """The key of each setting's record of each kind. It is empty where none is due."""
        splits = np.where(self.succeeded, plan.splits, b"")[self.winners]
        self.baselines = {
            name: np.column_stack([_keys(splits, setting) for setting in settings])
            for name, settings in plan.baselines.items()
        }
        """The baselines' keys, with a row for each winner and a column for each of its settings."""

    def due(self) -> AnyArray:
        """The keys of all records besides the solves."""
        keys = np.concatenate([*self.follow_ups.values(), *self.baselines.values()], axis=None)
        return np.asarray(keys[keys != b""])


def merits(journal: Journal, entries: Indices) -> Array:
    """The entries' errors for ranking. One with no validation error beats one that failed."""
    errors = np.nan_to_num(journal.field("error", entries, np.nan), nan=np.finfo(float).max)
    return np.where(journal.field("failed", entries, True), np.inf, errors)


def _keys(origins: AnyArray, suffix: bytes | str) -> AnyArray:
    distinct, which = np.unique(origins, return_inverse=True)
    return np.array([origin and derived(origin, suffix) for origin in distinct], "S16")[which]
