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

OWN = "lmv"


@dataclass(frozen=True)
class _Results:
    """Of one store. Each array has its compared axes, the seed, and for some the methods."""

    study: Study
    metric: str
    methods: list[str]
    arrays: dict[str, Any]
    notes: list[str]

    @classmethod
    def read(cls, path: Path, splits: bool) -> "_Results":
        store = Store(path)
        data, rivals = store.data, store.study.rivals()
        won = (store.flat("selected") & ~store.flat("failed"))[rivals]
        arrays, methods = {}, [OWN, *map(str, data.baseline.values)]
        for name in OF_METHODS:
            counted = won.any(axis=-1, keepdims=True) if name == "seconds" else won
            values = np.where(counted, store.flat(name)[rivals], 0)
            values = np.nansum(values, -1) if name == "seconds" else values.sum(axis=-1)
            shape, kept = (*values.shape, len(methods) - 1), data.get(f"baseline_{name}")
            others = np.full(shape, np.nan) if kept is None else kept.values
            arrays[name] = np.insert(others, 0, np.where(won.any(axis=-1), values, np.nan), axis=-1)
        # The others run only on the splits for which lmv has a result.
        scored = ~np.isnan(arrays["test_error"]) | ~np.isnan(arrays["validation_error"])
        failed = (store.baseline_messages != "") & ~scored[..., 1:]
        arrays["failed"] = np.insert(failed & won.any(-1, keepdims=True), 0, ~won.any(-1), axis=-1)
        if splits:
            arrays |= _hashed_splits(store, won.any(axis=-1))
        notes = [f"{n:,} settings of lmv failed." for n in [store.flat("failed").sum()] if n]
        for name, messages in zip(methods[1:], store.baseline_messages.T, strict=True):
            notes += [f"{name}: {message}" for message in sorted(set(messages.flat) - {""})[:1]]
        return cls(
            store.study, data.attrs["metric"], methods, arrays, notes + store.baseline_warnings()
        )

    def labels(self, dim: str, key: str) -> list[Any]:
        """Along a dimension of the summary. One that it does not compare gets its one value."""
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
        spec, data = self.study.spec, self.study.variants[0]
        test = "a column's rows" if data.test and data.test.column else "the hidden labels"
        if data.test and data.test.fraction:
            test = f"{data.test.fraction:g} of the rows"
        budgets = [
            f"{own.count or own.per_class or 'given draws'}{' a class' * bool(own.per_class)}"
            for own in (variant.labelled for variant in self.study.variants)
            if own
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
    """Of these stores by name, with None for one that failed. It is to stand in this folder.

    Without a fingerprint the studies ran apart, and their splits are hashed to compare them.
    """
    found = {
        name: steadily(own, partial(_Results.read, own, not fingerprint))
        for name, own in stores.items()
        if own
    }
    grid = _Grid(list(stores), found)
    group = zarr.open_group(path, mode="w", zarr_format=2)
    for dim, labels in grid.labels.items():
        texts = any(isinstance(label, str) for label in labels)
        _write(path, dim, [dim], np.array(list(map(show, labels)) if texts else labels))
    described = {
        "metric": [found[name].metric if name in found else "" for name in stores],
        "design": [found[name].design if name in found else "" for name in stores],
        "store": [os.path.relpath(own, folder) if own else "" for own in stores.values()],
    }
    for name, values in described.items():
        _write(path, name, ["dataset"], np.array(values))
    for name, variable in OF_METHODS.items():
        _write(path, name, list(grid.labels), grid.gathered(name), variable.meaning)
    failed = grid.gathered("failed") == 1
    failed[[name not in found for name in stores], 0] = True
    _write(path, "failed", list(grid.labels), failed, FAILED.meaning)
    for name, variable in () if fingerprint else OF_SPLITS.items():
        dims = [dim for dim in grid.labels if dim != "method"]
        _write(path, name, dims, grid.gathered(name)[:, 0], variable.meaning)
    notes = {name: found[name].notes if name in found else ["It has no result."] for name in stores}
    group.attrs.update(
        format_version=FORMAT_VERSION,
        kind="summary",
        fingerprint=fingerprint,
        failures=json.dumps([f"{name}: {note}" for name, own in notes.items() for note in own]),
        lmv_version=__version__,
        coordinates=" ".join(described),
    )
    zarr.consolidate_metadata(path)


class _Grid:
    """All data sets, methods, compared values and seeds that any store has."""

    def __init__(self, names: list[str], found: Mapping[str, _Results]) -> None:
        self._names, self._found, each = names, found, found.values()
        axes = (own.study.axes[i] for own in each for i in own.study.compared[:-1])
        self._keys = {axis.name: next(iter(axis.values)) for axis in axes} | {SEED: SEED}
        self._along = {
            dim: _distinct([label for own in each for label in own.labels(dim, key)])
            for dim, key in self._keys.items()
        }
        self._methods = list(dict.fromkeys(name for own in each for name in own.methods))
        self.labels: dict[str, list[Any]] = {"dataset": names, "method": self._methods}
        for dim, labels in self._along.items():  # a model has a `method` and a `design` too
            self.labels[f"model_{dim}" if dim in (*self.labels, "design") else dim] = labels

    def gathered(self, name: str) -> Any:
        """A variable along all of `labels`. One that no method has stands under the first."""
        shape, by_method = list(map(len, self.labels.values())), name not in OF_SPLITS
        whole = np.full(shape, np.nan) if by_method else np.full(shape, "", "U16")
        for dataset, own in self._found.items():
            places = [
                [self._along[dim].index(label) for label in own.labels(dim, key)]
                for dim, key in self._keys.items()
            ]
            methods = list(map(self._methods.index, own.methods)) if by_method else [0]
            dims, values = [own.study.axes[i].name for i in own.study.compared], own.arrays[name]
            table: Any = xr.Variable([*dims, ""], values if by_method else values[..., None])
            cells = np.ix_(methods, *places)
            whole[self._names.index(dataset)][cells] = table.set_dims(["", *self._keys]).values
        return whole


def _distinct(labels: list[Any]) -> list[Any]:
    """Numbers are sorted, and text stays as it comes."""
    own = list(dict.fromkeys(labels))
    return own if any(isinstance(label, str) for label in own) else sorted(own)


def _write(path: Path, name: str, dims: list[str], values: Any, meaning: str = "") -> None:
    sizes, attrs = dict(zip(dims, values.shape, strict=True)), {"long_name": meaning or name}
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
    parts = {name: path.parent / own for name, own in pairs if own}
    for own in (own for own in parts.values() if not own.exists()):
        raise InputError(f"{path} sums up {own}, which is not there. Copy that too.")
    return parts
