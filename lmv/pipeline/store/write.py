"""Building a store from the journal. One writer does it, a chunk at a time."""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import zarr

from lmv import __version__
from lmv.fitting.saving import restore
from lmv.pipeline.data import size
from lmv.pipeline.data.cases import Cases
from lmv.pipeline.data.packing import pack
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.data.source import Source
from lmv.pipeline.data.split import make_folds
from lmv.pipeline.run.assessment import saved_model
from lmv.pipeline.run.journal import Journal
from lmv.pipeline.run.plan import Plan
from lmv.pipeline.run.selection import Selection, merits
from lmv.pipeline.run.versions import code_hash, libraries
from lmv.pipeline.store.chunks import Row, create, write_rows
from lmv.pipeline.store.variables import (
    FORMAT_VERSION,
    HISTORY,
    INPUT_VALUE,
    OF_SETTINGS,
    START_POINT,
    Variable,
    as_complex,
    of_winners,
)
from lmv.pipeline.study.sweep import SAMPLE, dimension
from lmv.solution import Status

_COEF_DIMS = {1: ("coefficient",), 2: ("centre", "output"), 3: ("centre", "view", "output")}
_BYTES_CHUNK = 2**22
_IDS_CHUNK = 2**16
_ROW_BYTES = 5 * size.SETTING_BYTES  # as Python objects, a row's scalars take more than stored


class StoreWriter:
    def __init__(self, snapshot: Snapshot, cases: Cases, plan: Plan, journal: Journal) -> None:
        self.snapshot = snapshot
        self.cases = cases
        self.plan = plan
        self.journal = journal
        self.largest = snapshot.largest()
        self.study = self.cases.study
        self.selection = Selection(self.study, plan, journal)
        self.follow_ups = {name: journal.find(k) for name, k in self.selection.follow_ups.items()}
        self.baselines = {name: journal.find(k) for name, k in self.selection.baselines.items()}
        self.labels = {axis.name: axis.labels for axis in self.study.axes} | {
            "start": np.arange(self.study.spec.starts),
            "row": np.arange(len(self.largest)),
            "target": np.array(self.largest.targets),
            "baseline": np.array(list(self.baselines), str),
            "input": np.array(list(self.largest.inputs)),
            "view_name": np.array(
                list({view: 0 for views in self.largest.layouts.values() for view in views})
            ),
        }
        if self.largest.has_classes:
            each = (Source.unpacked(packed).observed for packed in snapshot.sources.values())
            self.labels["class"] = np.setdiff1d(np.concatenate(list(map(np.unique, each))), [""])
        self.is_complex = np.iscomplexobj(self.largest.observed)
        self.uninformed: dict[str, None] = {}
        self.sizes = {name: len(labels) for name, labels in self.labels.items()} | {"bound": 2}

    def write(self, path: Path, fingerprint: str, files: str = "[]") -> None:
        group = zarr.open_group(path, mode="w", zarr_format=2)
        drawn = next((axis.values for axis in self.study.axes if axis.name == SAMPLE), {})
        sampled = {dimension(key): np.array(values) for key, values in drawn.items()}
        for name, values in (self.labels | sampled).items():
            dims = {SAMPLE if name in sampled else name: len(values)}
            create(path, name, dims, values.shape, values)[:] = values
        self._write_settings(path)
        self._write_winners(path)
        self._write_inputs(path)
        coordinates = [*sampled, *self._write_ids(path)]
        group.attrs.update(
            format_version=FORMAT_VERSION,
            study=json.dumps(self.snapshot.study),
            metric=self.cases.type.metric,
            data_hash=_sha256(b"".join(self.snapshot.sources.values())),
            code_hash=code_hash(),
            fingerprint=fingerprint,
            files=files,
            imports=json.dumps(self.cases.imports.record()),
            data_notes=json.dumps([*self.snapshot.notes, *self.uninformed]),
            failed_settings=int((~self.selection.succeeded).sum()),
            failed_follow_ups=int((~self.journal.done(self.selection.due())).sum()),
            lmv_version=__version__,
            **{f"{name.replace('-', '_')}_version": number for name, number in libraries().items()},
            **({"coordinates": " ".join(coordinates)} if coordinates else {}),
        )
        zarr.consolidate_metadata(path)

    def _write_ids(self, path: Path) -> Iterator[str]:
        """Each under its column's name, as far as that is free and fit to name a folder."""
        arrays = (folder.name for folder in path.iterdir())
        taken = {name.casefold() for name in (*arrays, *self.sizes, "byte")}
        for column, values in self.largest.ids.items():
            name = re.sub(r"\W", "_", column[:50])
            while name.casefold() in taken:
                name += "_id"
            taken.add(name.casefold())
            create(path, name, {"row": len(values)}, [_IDS_CHUNK], values, long_name=column)[:] = (
                values
            )
            yield name

    def _write_inputs(self, path: Path) -> None:
        """A file has one table. Generated ones lie along the axes that change them."""
        study, variables = self.study, {"input_value": INPUT_VALUE}
        if any(map(np.iscomplexobj, self.largest.inputs.values())):
            variables = as_complex(variables)
        axes = study.axes_with(["generator"])
        if any(data.generator and data.maker.random for data in study.variants):
            axes.append(len(study.axes) - 1)
        numbers, names = study.along(axes), list(self.largest.inputs)

        def row(position: int) -> Row:
            source = self.cases.source(study.setting(numbers[position]))
            table = np.full((len(source), len(names)), variables["input_value"].absent, order="F")
            for column, name in enumerate(names):
                if name in source.inputs and source.inputs[name].dtype.kind != "U":
                    table[:, column] = source.inputs[name]
            return {"input_value": table}

        dims, each = [study.axes[i].name for i in axes], 8 * len(self.largest) * len(names)
        write_rows(path, variables, dims, self.sizes, row, each + _ROW_BYTES)

    def _write_settings(self, path: Path) -> None:
        """Some variables depend on the model type and on what was left at "auto"."""
        variables, shapes = dict(OF_SETTINGS), set()
        longest = columns = width = 0
        for record in map(self._record, self.selection.entries[self.selection.succeeded]):
            shapes.add(record["function"]["coef"].shape)
            if record["function"].get("centres") is not None:
                columns = max(columns, record["function"]["centres"].shape[-1])
            self.is_complex |= np.iscomplexobj(record["function"]["coef"])
            longest = max(longest, record["starts"]["history"].shape[1])
            width = max(width, record["starts"]["start_point"].shape[1])
            for name, value in self._model_values(record).items():
                absent = "" if isinstance(value, str) else np.nan
                variables[name] = Variable(name.replace("_", " "), absent)
        each = (size.START_BYTES + 8 * (longest + width)) * self.sizes["start"] + _ROW_BYTES
        if longest:
            variables["objective_history"], self.sizes["iteration"] = HISTORY, longest
            # The convex group lasso has no start point, and so gets one NaN.
            variables["start_point"], self.sizes["start_coordinate"] = START_POINT, max(width, 1)
            steps = np.arange(longest)
            create(path, "iteration", {"iteration": longest}, [longest], steps)[:] = steps
        if size.keeps_coef(self.study, self.largest):
            shape = np.max(list(shapes), axis=0).tolist()
            self.sizes |= dict(zip(dims := _COEF_DIMS[len(shape)], shape, strict=True))
            variables["coef"] = Variable("coefficients of the best start", dims=dims)
            each += size.coef_bytes(self.largest)
            if columns:
                self.sizes["coordinate"] = columns
                variables["centre_position"] = Variable(
                    "of each free centre", dims=("centre", "coordinate")
                )
        variables = as_complex(variables) if self.is_complex else variables
        axes = [axis.name for axis in self.study.axes]
        write_rows(path, variables, axes, self.sizes, partial(self._setting_row, variables), each)

    def _model_values(self, record: Row) -> Row:
        swept = self.study.spec.sweep
        facts = {f"{k}_used" if k in swept else k: v for k, v in record["facts"].items()}
        return facts | {f"chosen_{key}": value for key, value in record["chosen"].items()}

    def _setting_row(self, variables: dict[str, Variable], number: int) -> Row:
        record = self._record(self.selection.entries[number])
        if not self.selection.succeeded[number]:
            return {"message": record["message"], "status": [Status.FAILED]}
        if "check" in record:  # it had a job of its own
            check = self._record(self.follow_ups["check"][number])
            record |= {"admissibility_reason": check.get("message"), **check}
        return {
            **{name: value for name, value in record.items() if name in OF_SETTINGS},
            **record["starts"],
            **self._model_values(record),
            "objective_history": record["starts"]["history"],
            "failed": False,
            "message": "",
            "admissible": record.get("admissibility") == "admissible",
            "selected": self.selection.selected[number],
            "coef": record["function"]["coef"] if "coef" in variables else None,
            "centre_position": record["function"].get("centres"),
        }

    def _record(self, entry: int) -> Row:
        return self.journal.record(entry) if entry >= 0 else {"message": "It was not run."}

    def _write_winners(self, path: Path) -> None:
        variables, blobs = of_winners(self.largest.has_classes), _Blobs(path)
        variables = as_complex(variables) if self.is_complex else variables
        if not self.baselines:  # netCDF 3 has no place for an empty axis among others
            variables = {name: v for name, v in variables.items() if "baseline" not in v.dims}
        axes = [self.study.axes[i].name for i in self.study.compared]
        each = size.row_bytes(self.largest) + _ROW_BYTES
        write_rows(path, variables, axes, self.sizes, partial(self._winner_row, blobs), each)
        blobs.flush()

    def _winner_row(self, blobs: "_Blobs", position: int) -> Row:
        number = self.selection.winners[position]
        if not self.selection.succeeded[number]:
            return {}
        setting = self.study.setting(number)
        record = self._record(self.selection.entries[number])
        source = self.cases.source(setting)
        split = self.cases.split(setting)
        for target in record["function"]["uninformed"]:
            note = f"No label informs {self.largest.targets[target]}: it is not predicted."
            self.uninformed[note] = None
        assessment = self._record(self.follow_ups["assessment"][number])
        saved = assessment if "inputs" in assessment else self._unassessed(number, record)
        model = {
            "known": split.known,
            "test": split.test,
            "function": record["function"],
            "expected": saved["expected"],
            "assessment": saved.get("assessment"),
        }
        return {
            "prediction": record["prediction"],
            "observed": source.observed,
            "censored": source.sides,
            "fold": make_folds(source, split, setting.seed, int(self.plan.folds[number])),
            "role": np.select([split.known, split.test], ["labelled", "test"], "unlabelled"),
            **self._baselines(position),
            **self._assessed(assessment),
            **blobs.add("model", pack(model)),
            **blobs.add("model_inputs", saved["inputs"]),
            **blobs.add("model_data", self.snapshot.sources[setting.source_key]),
        }

    def _unassessed(self, number: int, record: Row) -> Row:
        """A model whose assessment failed is stored whole all the same, and gives predictions."""
        case = self.cases.case(number)
        prepared = self.cases.prepared(case)
        fitted = restore(case.spec, prepared, case.labels.measured, record["function"])
        return saved_model(case, fitted, record["probe"])

    def _baselines(self, position: int) -> Row:
        baselines = [self._baseline(name, position) for name in self.baselines]
        row = {}
        for name in ("message", "warning", "setting", "folds", "seconds"):
            row[f"baseline_{name}"] = [baseline[name] for baseline in baselines]
        unscored = np.full(self.sizes["target"], np.nan)
        for role in ("validation_error", "test_error"):
            for name, absent in ((role, np.nan), (f"target_{role}", unscored)):
                row[f"baseline_{name}"] = [baseline.get(name, absent) for baseline in baselines]
        return row

    def _baseline(self, name: str, position: int) -> Row:
        """A baseline's setting that validates best, with the time and the failures of all."""
        entries = self.baselines[name][position]
        records = list(map(self._record, entries))
        best = int(merits(self.journal, entries).argmin())
        failures = [record["message"] for record in records if "message" in record]
        count = f"{len(failures):,} of {len(records):,} settings failed: " * (len(records) > 1)
        times = [record["seconds"] for record in records if "seconds" in record]
        return {"folds": 0, "warning": "", **records[best]} | {
            "message": count + failures[0] if failures else "",
            "setting": self.cases.competitors[name].words[best] if times else "",
            "seconds": sum(times) if times else np.nan,
        }

    def _assessed(self, record: Row) -> Row:
        """What a record holds by name goes along the store's dimension of those names."""
        row = record | {"assessment_message": record.get("message", "")}
        for name, dim in (("importance", "input"), ("view_importance", "view_name")):
            shares = record.get(name, {})
            row[name] = [shares.get(label, np.nan) for label in self.labels[dim].tolist()]
        for name in {"probability", "validation_probability"} & set(record):
            never = 0 * next(iter(record[name].values()))
            columns = [record[name].get(label, never) for label in self.labels["class"].tolist()]
            row[name] = np.column_stack(columns)[:, None]
        return row


class _Blobs:
    """Packed models and tables, one after another in `model_bytes`. netCDF 3 needs them signed."""

    def __init__(self, path: Path) -> None:
        attrs = {"long_name": "the selected models and their training data"}
        self.array = create(path, "model_bytes", {"byte": 0}, [_BYTES_CHUNK], np.int8(0), **attrs)
        self.spans: dict[str, list[int]] = {}
        self.pending = bytearray()
        self._checksum = lru_cache(3)(_sha256)  # each seed brings the same table again

    def add(self, name: str, blob: bytes) -> Row:
        """The blob's span and checksum. One that comes again is not stored again."""
        checksum = self._checksum(blob)
        if checksum not in self.spans:
            low = self.array.shape[0] + len(self.pending)
            self.spans[checksum] = [low, low + len(blob)]
            self.pending += blob
            if len(self.pending) >= _BYTES_CHUNK:
                self.flush()
        return {f"{name}_span": self.spans[checksum], f"{name}_checksum": checksum}

    def flush(self) -> None:
        self.array.append(np.frombuffer(self.pending, np.int8))
        self.pending = bytearray()


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
