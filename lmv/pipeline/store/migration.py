"""All that lmv knows of earlier store formats. Loading turns each into today's form here.

The stores in tests/pipeline/stores hold each conversion to the predictions of its own release.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, cast

import numpy as np
import pyarrow as pa

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.estimators.base import spec_of
from lmv.fitting.fit import prepare, read_targets
from lmv.fitting.fitted import Fitted, Spec
from lmv.fitting.hilbert import scale_labels
from lmv.fitting.inputs import Preparation
from lmv.fitting.lasso.fit import median_kernel, with_scalars
from lmv.fitting.lasso.spec import LassoSpec
from lmv.fitting.regions.layout import Layout
from lmv.fitting.regions.structure import Regions, kernel_of_regions, saved_terms
from lmv.fitting.saving import restore
from lmv.fitting.spec import HilbertSpec
from lmv.fitting.targets import correlation
from lmv.fitting.views.keywords import spans_views
from lmv.fitting.views.structure import Views
from lmv.kernels import Kernel, Separable
from lmv.kernels.operators import as_coupling, as_operator
from lmv.pipeline.data.cases import Case
from lmv.pipeline.data.packing import unpack
from lmv.pipeline.data.source import Source
from lmv.pipeline.store.read import Store
from lmv.pipeline.study.settings import Setting
from lmv.pipeline.tables import Table, fold
from lmv.scaling import Scaling
from lmv.validation import joined, tied_rows

Saved = Mapping[str, Any]

_UNWRITTEN = ("coupling", "neighbors", "view_weights", "regions", "alpha_ratio")
"""Format 1 left a default of None out of the stored study."""
_FIELDS: dict[str, dict[str, Any]] = {
    "gaussian": {"scale": "median"},
    "exponential": {"scale": "median"},
    "exp_squared": {"width": 1.0},
}
"""The defaults of format 1, which a name alone stood for."""
_HOLD_NAMES = ("kernel", "kernels", "loss")
_PLAIN_LABELS = {"measures": {}, "limit_noises": np.empty(0), "bounds": np.empty(0)}
_PROBED = 4  # up to format 8, a user's kernel was checked at this many points
_SAME = 1e-7  # the share by which its values may differ on another machine


@dataclass(frozen=True)
class Migration:
    """Each method takes what a store of this version holds, and gives it as it is today."""

    version: int

    def setting(self, setting: Setting, keys: list[str]) -> Setting:
        """With all that a format left unsaid written out. `keys` are those of the model type."""
        if self.version < 11 and "bounds" in keys:
            setting = replace(setting, model=setting.model | {"bounds": None})
        if self.version > 1:
            return setting
        section = {key: None for key in _UNWRITTEN if key in keys} | _with_fields(setting.model)
        regions = section.get("regions")
        if regions:
            section["regions"] = {name: _with_fields(keys) for name, keys in regions.items()}
        return replace(setting, model=section)

    def case(self, case: Case) -> Case:
        """Up to format 6, equal inputs joined groups, and a lasso's open scale was the median."""
        if self.version > 6:
            return case
        if isinstance(case.spec, LassoSpec):
            case.estimator.set_params(kernel=with_scalars(case.spec.kernel, _with_medians))
        source = replace(case.source, units=_units_of_format_6(case))
        return replace(case, source=source, spec=spec_of(case.estimator))

    def inputs(self, store: Store, number: int) -> Saved:
        """Up to format 8 there are none, so they are fitted to the stored table again."""
        return unpack(store.blob(number, "model_inputs")) if self.version > 8 else {}

    def is_assessed(self, saved: Saved) -> bool:
        return bool(saved["assessment"]) if self.version > 8 else "found" in saved

    def model(self, saved: Saved, case: Case, prepared: Preparation) -> Saved:
        """A selected model's function, its assessment and the predictions expected of it."""
        if self.version > 10:
            return saved
        if self.version > 9:  # in format 10, all labels were exact, independent and alike
            mixture = saved["function"].get("mixture")
            mixture = mixture and _PLAIN_LABELS | mixture
            return {**saved, "function": saved["function"] | {"mixture": mixture}}
        if self.version > 8:  # up to format 9, no model was a mixture
            return {**saved, "function": saved["function"] | {"mixture": None}}
        correlate = correlation if self.version > 1 else _filled_correlation
        function = _function_of_format_8(saved["arrays"], case, prepared, correlate)
        if "probe" in saved:
            _require_probe(restore(case.spec, prepared, case.labels.y, function), saved["probe"])
        assessment = _assessment_of_format_8(saved["found"]) if "found" in saved else None
        return {"function": function, "assessment": assessment, "expected": None}

    def spec(self, case: Case) -> Spec:
        """The spec by which the case's estimator is solved as it once was."""
        if self.version > 1:
            return spec_of(case.estimator)
        spec = spec_of(case.estimator.set_params(**_correlations_of_format_1(case)))
        return replace(spec, as_published=True) if isinstance(spec, HilbertSpec) else spec

    def refitted(self, fitted: Fitted) -> Fitted:
        """Up to format 3, a target without labels was predicted as 0."""
        return fitted if self.version > 3 else replace(fitted, uninformed=np.arange(0))

    def table(self, table: Table, source: Source) -> Table:
        """New rows, with the cells that the store's own release would have given its model."""
        table = table if self.version > 3 else _durations_of_format_3(source, table)
        return table if self.version > 6 else _flags_of_format_6(source, table)


def _with_fields(section: dict[str, Any]) -> dict[str, Any]:
    return {key: _written(value) if key in _HOLD_NAMES else value for key, value in section.items()}


def _written(spec: Any) -> Any:
    if isinstance(spec, list):
        return list(map(_written, spec))
    if isinstance(spec, dict):
        name = spec.get("type") if isinstance(spec.get("type"), str) else None
        inner = {k: v if name and k == "type" else _written(v) for k, v in spec.items()}
        return _FIELDS.get(name or "", {}) | inner
    return {"type": spec, **_FIELDS[spec]} if spec in _FIELDS else spec


def _correlations_of_format_1(case: Case) -> dict[str, Any]:
    """Keywords with a matrix for each "correlation", which took a gap for its column's mean."""
    spec = spec_of(case.estimator)
    prepared = prepare(spec, case.inputs.X)
    targets = read_targets(spec, prepared, case.labels.y)
    is_named = isinstance(spec.coupling, str) and spec.coupling == "correlation"
    if isinstance(spec, LassoSpec):
        return {"coupling": _filled_correlation(targets.table)} if is_named else {}
    structure = spec.structure
    if not (is_named or any(kernel.correlated for kernel in structure.given_kernels(spec))):
        return {}
    matrix = _filled_correlation(scale_labels(spec, prepared, targets).trusted_table)
    if isinstance(structure, Views):
        if is_named:
            return {"coupling": matrix}
        kernels = [kernel.with_correlation(matrix) for kernel in structure.given_kernels(spec)]
        return {"kernel": kernels if structure.kernels_listed else kernels[0]}
    layout = cast(Layout, targets.combinations)
    matrix = layout.correlation(matrix)
    if is_named:
        return {"coupling": matrix}
    shared = cast(Regions, structure).kernels
    given = layout.operators(shared, spec.fixed_coupling())
    parts = [layout.components[part] for part in layout.parts if len(part)]
    pairs = zip(given, parts, strict=True)
    explicit = [kernel.with_correlation(matrix[np.ix_(part, part)]) for kernel, part in pairs]
    return layout.keywords(shared, given, explicit)


def _filled_correlation(y: Array) -> Array:
    scores = np.nan_to_num(Scaling.of(y).apply(y))
    norms = np.linalg.norm(scores, axis=0)
    scores /= np.where(norms > 1e-7, norms, np.inf)
    matrix = scores.T @ scores
    np.fill_diagonal(matrix, 1.0)
    return matrix


def _units_of_format_6(case: Case) -> Any:
    source = case.source
    rows = np.flatnonzero(case.split.known.any(axis=1))
    codes = {c: np.unique(v[rows], return_inverse=True)[1] for c, v in source.inputs.items()}
    ties = [] if source.groups is None else [source.groups[rows]]
    for views in source.layouts.values():
        columns = [codes[name] for names in views.values() for name in names]
        ties.append(tied_rows(np.column_stack(columns)))
    units = np.arange(len(source)) + len(source)
    units[rows] = joined(*ties)
    return units


def _with_medians(kernel: Kernel, _output: int | None) -> Kernel:
    def median(leaf: Any) -> Any:
        return replace(leaf, scale="median") if leaf.trainable_scale else leaf

    return kernel.with_leaves(median)


def _function_of_format_8(
    arrays: Saved, case: Case, prepared: Preparation, correlate: Callable[[Array], Array]
) -> Saved:
    """Up to this format, a function left out whatever its keywords or its type implied."""
    spec = case.spec
    function = {"uninformed": np.arange(0), "mixture": None, **arrays}
    if isinstance(spec, LassoSpec):
        if "kernel" in arrays:
            function["kernel"] = arrays["kernel"].item()
        else:
            function["kernel"] = json.dumps(median_kernel(spec, prepared).spec())
        return {"centres": None, "units": None} | function | {"alpha": float(arrays["alpha"])}
    if "setting" not in arrays:  # such a model has no assessment, so only its attributes need them
        gammas = [np.nan if gamma == "auto" else gamma for gamma in (spec.gamma_a, spec.gamma_w)]
        function["setting"] = np.array([*gammas, 0])
    kernels = [as_operator(json.loads(kernel)) for kernel in arrays.get("kernels", [])]
    if isinstance(spec.structure, Regions):
        layout = cast(Layout, read_targets(spec, prepared, case.labels.y).combinations)
        kernels = kernels or layout.operators(spec.structure.kernels, spec.fixed_coupling())
        kernel = kernel_of_regions(prepared.sample, layout, kernels, arrays["correlation"])
        return function | {"terms": saved_terms(prepared.sample, kernel)}
    separable = [kernel for kernel in kernels if isinstance(kernel, Separable)]
    if "coupling" in arrays and len(separable) == len(kernels):
        coupling = as_coupling(arrays["coupling"])
        kernels = [Separable(kernel.kernel, coupling) for kernel in separable]
    if "curve_kernel" in arrays:
        function["curve_kernel"] = arrays["curve_kernel"].item()
    function["correlation"] = None
    if any(kernel.correlated for kernel in kernels):
        labelled = scale_labels(spec, prepared, read_targets(spec, prepared, case.labels.y))
        function["correlation"] = correlate(labelled.trusted_table)
    specs = [json.dumps(kernel.spec()) for kernel in kernels]
    return function | {"kernels": specs, "joined": spans_views(kernels)}


def _assessment_of_format_8(arrays: Saved) -> Saved:
    """Up to this format, its arrays stood side by side, and the noise was not among them."""
    calibration = dict(arrays)
    importances = calibration.pop("importances")
    (share,) = calibration.pop("unlabelled_share")
    return {"calibration": calibration, "importances": importances, "unlabelled_share": share}


def _require_probe(fitted: Fitted, stored: Array) -> None:
    """Up to format 8, a few sums of a user's kernel showed whether it had been edited."""
    sums = [kernel(points[:_PROBED], points).sum(axis=1) for kernel, points in fitted.kernel_sets()]
    if not np.allclose(np.concatenate(sums), stored, rtol=_SAME, atol=_SAME * np.abs(stored).max()):
        raise InputError(
            "the imported kernel gives other values than when this model was fitted. Import the "
            "file as it was then, or run the study again."
        )


def _flags_of_format_6(source: Source, table: Table) -> Table:
    """Up to this format, the logicals of MATLAB 7.3 were words."""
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
    """Up to this format, a typed duration was its ticks, and a sheet's was a category."""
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
            return np.array(["" if np.isnan(span) else str(timedelta(span)) for span in days])
        return cells

    return replace(table, data=list(map(as_then, table.columns, table.data)))
