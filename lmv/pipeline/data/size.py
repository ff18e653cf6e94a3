"""How large a store will be, before anything is solved."""

import math

import numpy as np

from lmv.errors import LimitError
from lmv.pipeline.data.source import Source
from lmv.pipeline.study.settings import Study

MAX_STORE_BYTES = 50e9
MAX_COEF_BYTES = 256e6
"""Every setting's coefficients are kept while they take no more than this together."""

START_BYTES = 23
SETTING_BYTES = 400
_ITERATIONS = 200  # This is a guess at the length of the longest history.


def coef_bytes(source: Source) -> int:
    """The most bytes that one setting's coefficients take."""
    return 8 * len(source) * _outputs(source) * max(map(len, source.layouts.values()))


def _outputs(source: Source) -> int:
    """How many real numbers the prediction of a row consists of."""
    if source.has_classes:
        return len(set(source.observed.flat))
    return len(source.targets) * source.observed.itemsize // 8


def start_bytes(source: Source) -> int:
    """The bytes of one start's point, which has a value for each label."""
    labelled = source.observed != "" if source.has_classes else ~np.isnan(source.observed)
    return 8 * int(labelled.any(axis=1).sum()) * _outputs(source)


def keeps_coef(study: Study, source: Source) -> bool:
    return study.size * coef_bytes(source) <= MAX_COEF_BYTES


def row_bytes(source: Source) -> int:
    """The bytes of one selected setting's predictions, labels, roles, uncertainty and model."""
    uncertainty = 8 * len(source) * _outputs(source) * (2 if source.has_classes else 3)
    cells = 3 * source.observed.nbytes + 16 * source.observed.size
    return cells + uncertainty + 16 * len(source.inputs) + coef_bytes(source)


def store_bytes(study: Study, source: Source) -> float:
    """The store's size before compression, if each generated table is like this one."""
    groups = math.prod(study.shape[i] for i in study.compared)
    tables = groups if study.variants[0].generator else 1
    per_setting = START_BYTES * study.spec.starts + SETTING_BYTES + 16 * len(source.targets)
    per_setting += (8 * _ITERATIONS + start_bytes(source)) * study.spec.starts * study.spec.history
    per_setting += coef_bytes(source) * keeps_coef(study, source)
    inputs = sum(column.nbytes for column in source.inputs.values())
    return study.size * per_setting + groups * row_bytes(source) + tables * 2 * inputs


def require_small_store(study: Study, source: Source) -> None:
    size = store_bytes(study, source)
    if size > MAX_STORE_BYTES:
        raise LimitError(
            f"sweep: the store would take about {size / 1e9:,.0f} GB, and the limit is "
            f"{MAX_STORE_BYTES / 1e9:g} GB. Use fewer `starts`, `seeds` or swept values."
        )
