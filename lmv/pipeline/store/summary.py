"""The summary of several stores: each method's errors and time, side by side."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from lmv import __version__
from lmv.errors import InputError
from lmv.pipeline.data.packing import digest
from lmv.pipeline.store.chunks import create
from lmv.pipeline.store.read import Store, require_version
from lmv.pipeline.store.swap import steadily
from lmv.pipeline.store.variables import FAILED, FORMAT_VERSION, OF_METHODS, OF_SPLITS
from lmv.pipeline.study.settings import DATA_KEYS, SEED, Study, root
from lmv.pipeline.study.sweep import show

_LMV = "lmv"  # This is the name of the study's model among the methods.


@dataclass(frozen=True)
class _Results:
    """One store's results. Each array's axes are the compared keys, the seed and any methods."""

    study: Study
    metric: str
    methods: list[str]
    arrays: dict[str, Any]
    notes: list[str]

    @classmethod
    def read(cls, path: Path, splits: bool) -> "_Results":
        store = Store(path)
        data = store.data
        rivals = store.study.rivals()
        won = (store.flat("selected") & ~store.flat("failed"))[rivals]
        methods = [_LMV, *map(str, data.baseline.values)]
        arrays = {}
        for name in OF_METHODS:
            counted = won.any(axis=-1, keepdims=True) if name == "seconds" else won
            values = np.where(counted, store.flat(name)[rivals], 0)
            values = np.nansum(values, -1) if name == "seconds" else values.sum(axis=-1)
            stored = data.get(f"baseline_{name}")
            shape = (*values.shape, len(methods) - 1)
            others = np.full(shape, np.nan) if stored is None else stored.values
            arrays[name] = np.insert(others, 0, np.where(won.any(axis=-1), values, np.nan), axis=-1)
        # The others run only on the splits for which lmv has a result.
        scored = ~np.isnan(arrays["test_error"]) | ~np.isnan(arrays["validation_error"])
        failed = (store.baseline_messages != "") & ~scored[..., 1:]
        arrays["failed"] = np.insert(failed & won.any(-1, keepdims=True), 0, ~won.any(-1), axis=-1)
        if splits:
            arrays |= _hashed_splits(store, won.any(axis=-1))
        failures = store.flat("failed").sum()
        notes = [f"{failures:,} settings of lmv failed."] if failures else []
        for name, messages in zip(methods[1:], store.baseline_messages.T, strict=True):
            notes += [f"{name}: {message}" for message in sorted(set(messages.flat) - {""})[:1]]
        return cls(
            store.study, data.attrs["metric"], methods, arrays, notes + store.baseline_warnings()
        )

    def labels(self, dim: str, key: str) -> list[Any]:
        """Its labels along a dimension of the summary: a single one, if it does not compare it."""
        for at, axis in enumerate(self.study.axes):
            if axis.name == dim:
                return axis.labels.tolist() if at in self.study.compared else ["selected"]
        section = self.study.spec.data if root(key) in DATA_KEYS else self.study.spec.model
        with suppress(KeyError, TypeError):
            value: Any = reduce(getitem, key.split("."), section)
            return [value if isinstance(value, int | float | str) else show(value)]
        return ["none"]

    @property
    def design(self) -> str:
        """How its splits are drawn, as far as that can be the same for another table."""
        spec = self.study.spec
        data = self.study.variants[0]
        test = "a column's rows" if data.test and data.test.column else "the hidden labels"
        if data.test and data.test.fraction:
            test = f"{data.test.fraction:g} of the rows"
        budgets = [
            f"{budget.count or budget.per_class or 'given draws'}"
            + " a class" * bool(budget.per_class)
            for budget in (variant.labelled for variant in self.study.variants)
            if budget
        ]
        tested = f"tests on {test}" if data.test or budgets else "has no test"
        labels = ", ".join(dict.fromkeys(budgets)) or "all"
        return f"{tested}, with labels: {labels}, and seeds: {spec.seeds}"


def _hashed_splits(store: Store, present: Any) -> dict[str, Any]:
    hashes = {name: np.full(present.shape, "", "U16") for name in OF_SPLITS}
    for place in map(tuple, np.argwhere(present)):
        observed, role = (store.data[name][place].values for name in ("observed", "role"))
        cells = json.dumps(observed.tolist(), default=str).encode()
        hashes["table"][place] = hashlib.sha256(cells).hexdigest()
        hashes["split"][place] = digest(role == "labelled", role == "test").hex()
    return hashes


def write_summary(
    path: Path, folder: Path, stores: Mapping[str, Path | None], fingerprint: str = ""
) -> None:
    """Summarise named stores, with None for a failed one. `folder` is where the summary will be.

    Without a fingerprint the studies ran apart, and their splits are hashed to compare them.
    """
    results = {
        name: steadily(store, partial(_Results.read, store, not fingerprint))
        for name, store in stores.items()
        if store
    }
    grid = _Grid(list(stores), results)
    group = zarr.open_group(path, mode="w", zarr_format=2)
    for dim, labels in grid.labels.items():
        texts = any(isinstance(label, str) for label in labels)
        _write(path, dim, [dim], np.array(list(map(show, labels)) if texts else labels))
    described = {
        "metric": [results[name].metric if name in results else "" for name in stores],
        "design": [results[name].design if name in results else "" for name in stores],
        "store": [os.path.relpath(store, folder) if store else "" for store in stores.values()],
    }
    for name, values in described.items():
        _write(path, name, ["dataset"], np.array(values))
    for name, variable in OF_METHODS.items():
        _write(path, name, list(grid.labels), grid.gathered(name), variable.meaning)
    failed = grid.gathered("failed") == 1
    failed[[name not in results for name in stores], 0] = True
    _write(path, "failed", list(grid.labels), failed, FAILED.meaning)
    for name, variable in () if fingerprint else OF_SPLITS.items():
        dims = [dim for dim in grid.labels if dim != "method"]
        _write(path, name, dims, grid.gathered(name)[:, 0], variable.meaning)
    notes = {
        name: results[name].notes if name in results else ["It has no result."] for name in stores
    }
    group.attrs.update(
        format_version=FORMAT_VERSION,
        kind="summary",
        fingerprint=fingerprint,
        failures=json.dumps([f"{name}: {note}" for name, texts in notes.items() for note in texts]),
        lmv_version=__version__,
        coordinates=" ".join(described),
    )
    zarr.consolidate_metadata(path)


class _Grid:
    """All data sets, methods, compared values and seeds that any store has."""

    def __init__(self, names: list[str], results: Mapping[str, _Results]) -> None:
        self._names = names
        self._results = results
        parts = results.values()
        axes = (part.study.axes[i] for part in parts for i in part.study.compared[:-1])
        self._keys = {axis.name: next(iter(axis.values)) for axis in axes} | {SEED: SEED}
        self._along = {
            dim: _distinct([label for part in parts for label in part.labels(dim, key)])
            for dim, key in self._keys.items()
        }
        self._methods = list(dict.fromkeys(name for part in parts for name in part.methods))
        self.labels: dict[str, list[Any]] = {"dataset": names, "method": self._methods}
        for dim, labels in self._along.items():  # a model has a `method` and a `design` too
            self.labels[f"model_{dim}" if dim in (*self.labels, "design") else dim] = labels

    def gathered(self, name: str) -> Any:
        """One variable of all stores, along all of `labels`.

        A variable that does not depend on the method is put under the first method.
        """
        shape = list(map(len, self.labels.values()))
        by_method = name not in OF_SPLITS
        combined = np.full(shape, np.nan) if by_method else np.full(shape, "", "U16")
        for dataset, part in self._results.items():
            places = [
                [self._along[dim].index(label) for label in part.labels(dim, key)]
                for dim, key in self._keys.items()
            ]
            methods = list(map(self._methods.index, part.methods)) if by_method else [0]
            dims = [part.study.axes[i].name for i in part.study.compared]
            values = part.arrays[name]
            table: Any = xr.Variable([*dims, ""], values if by_method else values[..., None])
            cells = np.ix_(methods, *places)
            combined[self._names.index(dataset)][cells] = table.set_dims(["", *self._keys]).values
        return combined


def _distinct(labels: list[Any]) -> list[Any]:
    """The distinct labels. Numbers are sorted, and text keeps its order."""
    distinct = list(dict.fromkeys(labels))
    return distinct if any(isinstance(label, str) for label in distinct) else sorted(distinct)


def _write(path: Path, name: str, dims: list[str], values: Any, meaning: str = "") -> None:
    sizes = dict(zip(dims, values.shape, strict=True))
    attrs = {"long_name": meaning or name}
    create(path, name, sizes, values.shape, values, **attrs)[...] = values


def read_summary(path: Path) -> xr.Dataset:
    def read() -> xr.Dataset:
        require_version(path)
        return xr.load_dataset(path, engine="zarr")

    return steadily(path, read)


def parts_of(path: Path) -> dict[str, Path]:
    """The stores behind a summary, by name."""
    summary = read_summary(path)
    pairs = zip(summary.dataset.values.tolist(), summary.store.values.tolist(), strict=True)
    parts = {name: path.parent / store for name, store in pairs if store}
    for part in parts.values():
        if not part.exists():
            raise InputError(f"{path} sums up {part}, which is not there. Copy that too.")
    return parts
