"""What a store of an earlier format meant by its study, where today's defaults would differ."""

import re
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from lmv.arrays import Array
from lmv.estimators.base import Model
from lmv.estimators.lasso.inputs import with_scalars
from lmv.estimators.lasso.regressor import GroupLassoRegressor
from lmv.estimators.targets import Scaling
from lmv.kernels import Kernel
from lmv.kernels.operators import as_any_kernel
from lmv.pipeline.data.cases import Case
from lmv.pipeline.data.source import Source
from lmv.pipeline.tables import Table, fold
from lmv.validation import joined, tied_rows

_UNWRITTEN = ("coupling", "neighbors", "view_weights", "regions", "alpha_ratio")
"""Format 1 left a default of None out of the stored study."""
_FIELDS: dict[str, dict[str, Any]] = {
    "gaussian": {"scale": "median"},
    "exponential": {"scale": "median"},
    "exp_squared": {"width": 1.0},
}
"""The defaults of format 1, which a name alone stood for."""
_HOLD_NAMES = ("kernel", "kernels", "loss")


def section_of_format_1(model: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    """A setting's `model` section, with what it left unsaid written out."""
    section = {key: None for key in _UNWRITTEN if key in keys} | _with_fields(model)
    if regions := section.get("regions"):
        section["regions"] = {name: _with_fields(own) for name, own in regions.items()}
    return section


def _with_fields(section: dict[str, Any]) -> dict[str, Any]:
    return {key: _written(own) if key in _HOLD_NAMES else own for key, own in section.items()}


def _written(spec: Any) -> Any:
    if isinstance(spec, list):
        return list(map(_written, spec))
    if isinstance(spec, dict):
        name = spec.get("type") if isinstance(spec.get("type"), str) else None
        inner = {k: v if name and k == "type" else _written(v) for k, v in spec.items()}
        return _FIELDS.get(name or "", {}) | inner
    return {"type": spec, **_FIELDS[spec]} if spec in _FIELDS else spec


def fit_as_format_1(model: Model[Any]) -> None:
    """Its settings were solved without guidance, and with gaps filled for a correlation."""
    vars(model).update(guided=False, correlation=_filled_correlation)


def fit_as_format_3(model: Model[Any]) -> None:
    """Up to this one, a target without labels was 0, and a margin loss took any label."""
    vars(model).update(blanks=False, signs_only=False)


def fit_as_format_6(case: Case) -> Case:
    """Up to this one, equal inputs also joined groups, and a lasso's open scale had no units."""
    source, model = case.source, case.model
    rows = np.flatnonzero(case.split.known.any(axis=1))
    codes = {c: np.unique(v[rows], return_inverse=True)[1] for c, v in source.inputs.items()}
    ties = [] if source.groups is None else [source.groups[rows]]
    for views in source.layouts.values():
        columns = [codes[name] for names in views.values() for name in names]
        ties.append(tied_rows(np.column_stack(columns)))
    units = np.arange(len(source)) + len(source)
    units[rows] = joined(*ties)
    if isinstance(model, GroupLassoRegressor):
        model.kernel = with_scalars(as_any_kernel(model.kernel), _with_medians)
    return replace(case, source=replace(source, units=units))


def _with_medians(kernel: Kernel, _output: int | None) -> Kernel:
    def median(leaf: Any) -> Any:
        return replace(leaf, scale="median") if leaf.open_scale else leaf

    return kernel.with_leaves(median)


def as_once_read(table: Table, source: Source, version: int) -> Table:
    """New rows, with the cells that the store's own release would have given its model."""
    table = table if version > 3 else _durations_of_format_3(source, table)
    return table if version > 6 else _flags_of_format_6(source, table)


def _flags_of_format_6(source: Source, table: Table) -> Table:
    """Up to this one, the logicals of MATLAB 7.3 were words."""
    flags = {
        fold(name)
        for name, cells in (source.inputs | source.regions).items()
        if cells.dtype.kind == "U" and np.isin(cells, ["true", "false"]).all()
    }

    def as_then(name: str, cells: Any) -> Any:
        is_logical = isinstance(cells, np.ndarray) and cells.dtype == np.uint8
        return cells.astype(bool) if is_logical and fold(name) in flags else cells

    return replace(table, data=list(map(as_then, table.columns, table.data))) if flags else table


def _durations_of_format_3(source: Source, table: Table) -> Table:
    """Up to this one, a typed duration was its ticks, and a sheet's was a category."""
    spans = {
        fold(name)
        for name, cells in (source.inputs | source.regions).items()
        if cells.dtype.kind == "U" and re.fullmatch(r"\d+ days?, [\d:.]+", max(cells, key=len))
    }

    def as_then(name: str, cells: Any) -> Any:
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "m":
            cells = pa.array(cells)
        if isinstance(cells, pa.DurationArray):
            return cells.cast("int64")
        if fold(name) in spans and table[name].kind() == "number":
            days = table[name].numbers().tolist()
            return np.array([str(timedelta(own)) if own == own else "" for own in days])
        return cells

    return replace(table, data=list(map(as_then, table.columns, table.data)))


def _filled_correlation(y: Array) -> Array:
    z = np.nan_to_num(Scaling.of(y).apply(y))
    sizes = np.linalg.norm(z, axis=0)
    z /= np.where(sizes > 1e-7, sizes, np.inf)
    matrix = z.T @ z
    np.fill_diagonal(matrix, 1.0)
    return matrix
