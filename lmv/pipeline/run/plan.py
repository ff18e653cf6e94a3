"""What each setting's result is called in the journal, and the order in which settings run."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from lmv.arrays import Indices
from lmv.estimators.base import spec_of
from lmv.pipeline.data import foreign
from lmv.pipeline.data.cases import Cases
from lmv.pipeline.data.competitors import Competitor
from lmv.pipeline.data.packing import Packable, digest
from lmv.pipeline.run.journal import KEYS, AnyArray
from lmv.pipeline.run.versions import code_hash, libraries
from lmv.pipeline.study.settings import Setting
from lmv.pipeline.study.sweep import Axis
from lmv.pipeline.tables import Format
from lmv.specs import keys_of

DEFAULT_FOLDS = 5
"""Used in place of leave-one-out where that has no closed form."""
FEW_LABELS, FOLDS_OF_FEW = 300, 10
"""A kernel that is learnt from few labels would miss a fifth of them too much."""


@dataclass(frozen=True, eq=False)
class Plan(Packable):
    """Arrays with an element for each setting."""

    keys: AnyArray
    folds: Indices
    """0 stands for leave-one-out."""
    splits: AnyArray
    """Equal for settings with the same inputs, labels and folds, which share their baselines."""
    baselines: dict[str, list[bytes]]
    """A digest of each setting of each baseline."""
    code: bytes

    @classmethod
    def of(cls, cases: Cases, memory: float) -> Self:
        """`memory` is the snapshot's."""
        study = cases.study
        seeds = study.spec.seeds
        code = digest(code_hash(), libraries())[:8]
        starts, folds = _starts_and_folds(cases)
        hashed = {(s.variant, s.seed): _data_digests(cases, s) for s in study.splits()}
        keys = np.zeros(study.size, KEYS)
        splits = np.zeros(study.size, "S16")
        for first in range(0, study.size, seeds):
            setting = study.setting(first)
            model = digest(_canonical(setting.model, ordered=False))
            judging = digest(cases.type.metric, int(folds[first]), memory)
            imported = cases.imports.behind(setting.model)
            all_code = derived(code, *imported)[:8] if imported else code
            for seed in range(seeds):
                data, content = hashed[setting.variant, seed]
                name = derived(model, data, seed)
                stop = starts[first + seed]
                search = derived(name, content, all_code, judging, study.spec.history)
                keys[first + seed] = derived(search, stop), search, name, content, all_code, 0, stop
                splits[first + seed] = derived(data, seed, content, code, judging)
        baselines = {name: _digests(cases, rival) for name, rival in cases.competitors.items()}
        return cls(keys, folds, splits, baselines, code)


def derived(*parts: bytes | int | str) -> bytes:
    """A key made from other keys. NumPy drops the zero bytes that end one, so this does too."""
    text = [part.rstrip(b"\0").hex() if isinstance(part, bytes) else str(part) for part in parts]
    return hashlib.sha256(" ".join(text).encode()).digest()[:16]


def _canonical(value: Any, ordered: bool = True) -> Any:
    """1 and 1.0 are the same setting. The order of named things, such as regions, counts."""
    if isinstance(value, dict):
        fields = {key: _canonical(item) for key, item in value.items()}
        return list(fields.items()) if ordered and "type" not in value else fields
    if isinstance(value, list):
        return list(map(_canonical, value))
    return float(value) if type(value) is int else value


def _digests(cases: Cases, competitor: Competitor) -> list[bytes]:
    kind = competitor.kind
    shared: list[Any] = [competitor.semi_supervised, competitor.most_left_out]
    if kind and not all(spec.convex for spec in kind.specs_along(["loss", "regions"])):
        shared.append(cases.study.spec.starts)
    if kind and kind.region_columns():  # which are no part of a setting's own cells
        shared.append(hashlib.sha256(b"".join(cases.sources.values())).digest())
    # A whole number stays one, since scikit-learn reads `max_features` of 1 and 1.0 differently.
    return [
        digest(
            shared, json.dumps(section), foreign.versions(section), cases.imports.behind(section)
        )
        for section in competitor.sections
    ]


def _data_digests(cases: Cases, setting: Setting) -> tuple[bytes, bytes]:
    """A digest of the data section, and one of the cells."""
    # How the file is called and spelt does not matter, since its cells are hashed.
    reading = {"file", "id", "exclude", *keys_of(Format)}
    section = {key: value for key, value in asdict(setting.data).items() if key not in reading}
    return digest(_canonical(section)), cases.source(setting).content(setting)


def _starts_and_folds(cases: Cases) -> tuple[Indices, Indices]:
    study = cases.study
    seeds = study.spec.seeds
    specs = (spec_of(cases.type.build(study.setting(n))) for n in range(0, study.size, seeds))
    first = study.setting(0)
    source = cases.source(first)
    labelling = len(source.targets), source.sides is not None
    traits = [(s.convex, s.closed_form, cases.type.learns(s, *labelling)) for s in specs]
    convex, closed, learns = np.array(traits).repeat(seeds, axis=0).T
    labels = np.zeros([n if i in study.data_axes else 1 for i, n in enumerate(study.shape)])
    if learns.any():
        settings = map(study.setting, study.along(study.data_axes))
        labels.flat[:] = [cases.split(setting).known.any(axis=1).sum() for setting in settings]

    # Settings that compete must be judged on the same folds.
    def of_any_rival(flags: AnyArray) -> AnyArray:
        return np.asarray(np.broadcast_to(flags, study.shape).any(study.competing, keepdims=True))

    refits = of_any_rival((learns | ~closed).reshape(study.shape))
    few = of_any_rival(learns.reshape(study.shape)) & of_any_rival(labels <= FEW_LABELS)
    folds = study.spec.validation.folds or np.where(few, FOLDS_OF_FEW, refits * DEFAULT_FOLDS)
    if source.times is not None:  # each period is a fit, and the first ones have few labels
        folds = study.spec.validation.folds or DEFAULT_FOLDS
    return np.where(convex, 1, study.spec.starts), np.broadcast_to(folds, study.shape).ravel()


def run_order(cases: Cases) -> tuple[Indices, Indices]:
    """The settings with the costliest keys changing slowest, and a number for each one's path.

    The settings of one path are solved together, from the largest value down.
    """
    study = cases.study
    roles = cases.type.roles
    table_by_seed = study.variants[0].source_key(0) != study.variants[0].source_key(1)

    def rank(axis: Axis) -> int:
        keys = [cases.type.keyword(key) for key in axis.values]
        if "generator" in keys or (not keys and table_by_seed):
            return 0
        ranks = {"labelled": 2, "transform": 2}
        ranks |= {key: 3 + place for place, key in enumerate(roles.per_setting)}
        ranks |= dict.fromkeys(roles.path, 3 + len(roles.per_setting))
        return min((ranks.get(key, 1) for key in keys), default=2)

    numbers = study.numbers()
    length = 1
    for i, axis in enumerate(study.axes):
        if axis.values and all(key in roles.path for key in axis.values):
            values = next(iter(axis.values.values()))
            sizes = [value if isinstance(value, int | float) else np.inf for value in values]
            numbers = numbers.take(np.argsort(sizes)[::-1], axis=i)
            length *= len(axis)
    order = sorted(range(len(study.axes)), key=lambda i: rank(study.axes[i]))
    return numbers.transpose(order).ravel(), np.arange(study.size) // length
