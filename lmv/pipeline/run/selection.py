"""Which setting wins in each group, and the follow-up records that a finished sweep needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lmv.arrays import Indices, Mask
from lmv.pipeline.run.journal import Journal, Table
from lmv.pipeline.run.plan import Plan, derived
from lmv.pipeline.study.settings import Study


@dataclass(frozen=True, eq=False)
class Selection:
    entries: Indices
    """Each setting's entry in the journal, or −1."""
    succeeded: Mask
    winners: Indices
    """A setting for each seed and each value of the compared keys. It has failed only if all
    of its group have."""
    checks: Table
    """The key of each setting's Lebesgue check."""

    @classmethod
    def of(cls, study: Study, plan: Plan, journal: Journal) -> Self:
        entries = journal.find(plan.keys["key"])
        succeeded = ~journal.field("failed", entries, True)
        errors = journal.field("error", entries, np.nan)
        largest = np.finfo(float).max
        merit = np.where(succeeded, np.nan_to_num(errors, nan=largest), np.inf)
        shape = tuple(study.shape[i] for i in study.compared)
        groups = np.arange(study.size).reshape(study.shape)
        groups = groups.transpose(*study.compared, *study.competing).reshape(*shape, -1)
        groups = groups[..., _from_the_middle(study)]
        winners = np.take_along_axis(groups, merit[groups].argmin(axis=-1)[..., None], -1)[..., 0]
        kernels, which = np.unique(journal.field("check", entries, b""), return_inverse=True)
        checks = np.array([derived(k, plan.keys["code"][0]) for k in kernels], "S16")[which]
        return cls(entries, succeeded, winners, checks)


def _from_the_middle(study: Study) -> Indices:
    """The competing settings in the order that breaks ties: a sweep's edge is its worst guess."""
    offsets = np.zeros(1)
    for size in (study.shape[i] for i in study.competing):
        offsets = np.add.outer(offsets, np.abs(np.arange(size) - (size - 1) / 2) / size).ravel()
    return np.argsort(offsets, kind="stable")


def baseline_keys(plan: Plan, numbers: Indices, name: str) -> Table:
    return np.array([derived(split, name) for split in plan.splits[numbers]], "S16")
