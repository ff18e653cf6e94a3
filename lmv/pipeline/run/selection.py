"""Which setting wins in each group, and the follow-up records that a finished sweep needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lmv.arrays import Indices, Mask
from lmv.pipeline.run.baselines import BASELINES
from lmv.pipeline.run.journal import AnyArray, Journal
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
    follow_ups: dict[str, AnyArray]
    """For "check" and each baseline, the key of each setting's record. Empty where none is due."""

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
        won = succeeded & np.isin(np.arange(study.size), winners)
        checks, splits = journal.field("check", entries, b""), np.where(won, plan.splits, b"")
        follow_ups = {"check": _keys(checks, plan.keys["code"][0])}
        follow_ups |= {name: _keys(splits, name) for name in BASELINES}
        return cls(entries, succeeded, winners, follow_ups)


def _from_the_middle(study: Study) -> Indices:
    """The competing settings in the order that breaks ties: a sweep's edge is its worst guess."""
    offsets = np.zeros(1)
    for size in (study.shape[i] for i in study.competing):
        offsets = np.add.outer(offsets, np.abs(np.arange(size) - (size - 1) / 2) / size).ravel()
    return np.argsort(offsets, kind="stable")


def _keys(origins: AnyArray, suffix: bytes | str) -> AnyArray:
    distinct, which = np.unique(origins, return_inverse=True)
    return np.array([origin and derived(origin, suffix) for origin in distinct], "S16")[which]
