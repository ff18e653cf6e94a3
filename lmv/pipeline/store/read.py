"""Opening a store, with the study that made it."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lmv.arrays import Array, Indices, Texts
from lmv.errors import InputError
from lmv.metrics import METRICS
from lmv.pipeline.run.jobs import AS_JSON
from lmv.pipeline.store.swap import attributes, is_summary
from lmv.pipeline.store.variables import FORMAT_VERSION
from lmv.pipeline.study.generators import GENERATORS, Recorded
from lmv.pipeline.study.settings import Study
from lmv.pipeline.study.sweep import SAMPLE, dimension


def require_version(path: Path) -> int:
    version: int | None = attributes(path).get("format_version")
    if version is None:
        cause = "is no lmv store" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Give the .zarr folder that `lmv run` wrote.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this lmv reads up to {FORMAT_VERSION}. Upgrade lmv."
        )
    return version


class Store:
    def __init__(self, path: Path) -> None:
        self.version = require_version(path)
        self.path = path
        self.data = xr.open_dataset(path, engine="zarr")
        if is_summary(path):
            raise InputError(
                f"{path} sums up several stores, and holds no model. Give one of those, such as "
                f"{path.parent / max(self.data.store.values.tolist(), key=bool)}."
            )
        self.metric = METRICS[self.data.attrs["metric"]]
        content = json.loads(self.data.attrs["study"])
        coordinates = {key: self.data[dimension(key)] for key in content["sweep"]}
        sampled = {k: c.values.tolist() for k, c in coordinates.items() if c.dims == (SAMPLE,)}
        self.study = Study(content, sampled)
        self.imported: dict[str, Any] = json.loads(self.data.attrs.get("imports", "{}"))
        """The user's own classes, by their family and name."""
        for data in self.study.variants:
            name = data.generator["type"] if isinstance(data.generator, dict) else data.generator
            if recorded := self.imported.get(GENERATORS.family, {}).get(name):
                vars(data)["maker"] = Recorded(recorded["views"])

    def flat(self, name: str) -> Any:
        """A variable with the settings along its first axis."""
        values = self.data[name].values  # xarray keeps what it has read
        return values.reshape(self.study.size, *values.shape[len(self.study.shape) :])

    @cached_property
    def ranking(self) -> Array:
        """Each setting's validation metric, with its sign chosen so that the least is best."""
        errors = self.metric.sign * self.flat("validation_error")
        return np.asarray(np.nan_to_num(errors, nan=np.inf))

    def chosen(self, number: int) -> dict[str, Any]:
        """What each keyword that this setting left at "auto" became."""
        names = sorted(name for name in map(str, self.data) if name.startswith("chosen_"))
        values = {name.removeprefix("chosen_"): self.flat(name).item(number) for name in names}
        given = {key: value for key, value in values.items() if value != "" and not pd.isna(value)}
        return {key: json.loads(v) if key in AS_JSON else v for key, v in given.items()}

    @cached_property
    def landmarks(self) -> Indices:
        """Each setting's number of landmarks. It is 0, an exact fit, if the store does not say."""
        name = "landmarks_used" if "landmarks" in self.study.spec.sweep else "landmarks"
        counts = self.flat(name) if name in self.data else np.zeros(self.study.size)
        return np.asarray(np.nan_to_num(counts), np.intp)

    @cached_property
    def baseline_messages(self) -> Texts:
        """Why each baseline failed on each split, with the baselines along the last axis."""
        if not self.data.sizes["baseline"]:
            return np.empty((*self.study.rivals().shape[:-1], 0), str)
        return np.asarray(self.data.baseline_message.values)

    def baseline_warnings(self) -> list[str]:
        """A warning for each baseline whose selected setting did not converge on some split."""
        if "baseline_warning" not in self.data:
            return []
        pairs = zip(self.data.baseline.values, self.data.baseline_warning.values.T, strict=True)
        return [
            f"The baseline {name} did not converge, and may do better if it does. "
            f"It said: {warning}"
            for name, warnings in pairs
            for warning in sorted(set(warnings.flat) - {""})[:1]
        ]

    def at(self, number: int) -> xr.Dataset:
        """One setting's variables, and those of its seed and compared values."""
        return self.data.isel(self.indexer(number))

    def indexer(self, number: int) -> dict[str, int]:
        names = (axis.name for axis in self.study.axes)
        return dict(zip(names, self.study.place(number), strict=True))

    def blob(self, number: int, name: str) -> bytes:
        """The `model`, `model_inputs` or `model_data` that was kept for this setting's group."""
        try:
            kept = self.at(number)
            low, high = kept[f"{name}_span"].values
            blob = bytes(self.data["model_bytes"][low:high].values.tobytes())
            if hashlib.sha256(blob).hexdigest() == kept[f"{name}_checksum"].values:
                return blob
        except (KeyError, RuntimeError, ValueError, OSError):
            pass
        raise InputError(
            f"{self.path} is damaged: its {name.replace('_', ' ')} does not match its checksum. "
            "Copy the store again, or delete it and rerun the study."
        )
