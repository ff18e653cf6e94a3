"""Which setting wins in each group, and the follow-up records that a finished sweep needs."""

import numpy as np

from lmv.arrays import Indices
from lmv.pipeline.run.baselines import BASELINES
from lmv.pipeline.run.journal import AnyArray, Journal
from lmv.pipeline.run.plan import Plan, derived
from lmv.pipeline.study.settings import Study


class Selection:
    def __init__(self, study: Study, plan: Plan, journal: Journal) -> None:
        self.entries = journal.find(plan.keys["key"])
        """Each setting's entry in the journal, or −1."""
        self.succeeded = ~journal.field("failed", self.entries, True)
        errors = journal.field("error", self.entries, np.nan)
        merit = np.where(self.succeeded, np.nan_to_num(errors, nan=np.finfo(float).max), np.inf)
        rivals = study.rivals()[..., _from_the_middle(study)]
        best = merit[rivals].argmin(axis=-1, keepdims=True)
        self.winners = np.take_along_axis(rivals, best, -1).ravel()
        """A setting for each value of the compared keys and each seed. It has failed only if all
        of its rivals have."""
        self.selected = self.succeeded & np.isin(np.arange(study.size), self.winners)
        checks = _keys(journal.field("check", self.entries, b""), plan.keys["code"][0])
        splits = np.where(self.selected, plan.splits, b"")
        winners = _keys(np.where(self.selected, plan.keys["key"], b""), "assessment")
        baselines = {name: _keys(splits, name) for name in BASELINES}
        self.follow_ups = {"check": checks, "assessment": winners} | baselines
        """The key of each setting's record of each kind. It is empty where none is due."""


def _from_the_middle(study: Study) -> Indices:
    """The competing settings in the order that breaks ties: a sweep's edge is its worst guess."""
    offsets = np.zeros(1)
    for size in (study.shape[i] for i in study.competing):
        offsets = np.add.outer(offsets, np.abs(np.arange(size) - (size - 1) / 2) / size).ravel()
    return np.argsort(offsets, kind="stable")


def _keys(origins: AnyArray, suffix: bytes | str) -> AnyArray:
    distinct, which = np.unique(origins, return_inverse=True)
    return np.array([origin and derived(origin, suffix) for origin in distinct], "S16")[which]
