"""Building a store from the journal. One writer does it, a chunk at a time."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from lmv import __version__
from lmv.pipeline.data import size
from lmv.pipeline.data.packing import pack
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.baselines import BASELINES
from lmv.pipeline.run.journal import Journal
from lmv.pipeline.run.plan import Plan
from lmv.pipeline.run.selection import Selection
from lmv.pipeline.run.versions import code_hash, libraries
from lmv.pipeline.store.chunks import Grid, create, write_coordinate
from lmv.pipeline.store.variables import FORMAT_VERSION, OF_SETTINGS, Variable, of_winners
from lmv.pipeline.study.sweep import SAMPLE, dimension
from lmv.solution import Status

Row = dict[str, Any]

_COEF_DIMS = {1: ("coefficient",), 2: ("centre", "output"), 3: ("centre", "view", "output")}
_BYTES_CHUNK = 2**22


class StoreWriter:
    def __init__(self, snapshot: Snapshot, plan: Plan, journal: Journal) -> None:
        self.snapshot, self.plan, self.journal = snapshot, plan, journal
        self.cases = snapshot.cases()
        self.study = self.cases.study
        self.selection = Selection.of(self.study, plan, journal)
        self.selected = np.isin(np.arange(self.study.size), self.selection.winners)
        self.follow_ups = {name: journal.find(k) for name, k in self.selection.follow_ups.items()}
        self.largest = snapshot.largest()
        self.sizes = {
            "start": self.study.spec.starts,
            "target": len(self.largest.targets),
            "row": len(self.largest),
            "baseline": len(BASELINES),
            "bound": 2,
        }

    def write(self, path: Path, fingerprint: str) -> None:
        group = zarr.open_group(path, mode="w", zarr_format=2)
        sampled = self._write_coordinates(group)
        self._write_settings(group)
        self._write_winners(group)
        follow_ups = np.concatenate(list(self.selection.follow_ups.values()))
        group.attrs.update(
            format_version=FORMAT_VERSION,
            study=json.dumps(self.snapshot.study),
            metric=self.cases.type.metric,
            data_hash=self.snapshot.data_hash(),
            code_hash=code_hash(),
            fingerprint=fingerprint,
            failed_settings=int((~self.selection.succeeded).sum()),
            failed_follow_ups=int((~self.journal.done(follow_ups[follow_ups != b""])).sum()),
            lmv_version=__version__,
            **{f"{name.replace('-', '_')}_version": number for name, number in libraries().items()},
            **({"coordinates": " ".join(sampled)} if sampled else {}),
        )
        zarr.consolidate_metadata(path)

    def _write_coordinates(self, group: zarr.Group) -> list[str]:
        """Returns the names of those that lie along `sample`."""
        labels = {axis.name: axis.labels for axis in self.study.axes}
        labels |= {name: np.arange(self.sizes[name]) for name in ("start", "row")}
        labels |= {"target": np.array(self.largest.targets), "baseline": np.array(list(BASELINES))}
        for name, values in labels.items():
            write_coordinate(group, name, name, values)
        sampled = next((axis.values for axis in self.study.axes if axis.name == SAMPLE), {})
        for key, drawn in sampled.items():
            write_coordinate(group, dimension(key), SAMPLE, np.array(drawn))
        return list(map(dimension, sampled))

    def _write_settings(self, group: zarr.Group) -> None:
        extras = self._extras()
        each = size.START_BYTES * self.sizes["start"] + 5 * size.SETTING_BYTES
        each += size.coef_bytes(self.largest) * ("coef" in extras)
        grid = Grid(group, {axis.name: len(axis) for axis in self.study.axes}, self.sizes, each)
        for name, variable in (OF_SETTINGS | extras).items():
            grid.add(name, variable)
        for region, numbers in grid.regions():
            rows = [self._setting_row(int(n), "coef" in extras) for n in numbers.flat]
            grid.write(region, numbers.shape, rows)

    def _extras(self) -> dict[str, Variable]:
        """The variables that depend on the model type and on what was left at "auto"."""
        extras, shapes = {}, set()
        for entry in self.selection.entries[self.selection.succeeded]:
            record = self.journal.record(entry)
            shapes.add(record["arrays"]["coef"].shape)
            for name, value in self._own_values(record).items():
                if name not in extras:
                    meaning = name.replace("_", " ")
                    extras[name] = Variable(meaning, "" if isinstance(value, str) else np.nan)
        if size.keeps_coef(self.study, self.largest):
            shape = np.max(list(shapes), axis=0).tolist()
            self.sizes |= dict(zip(_COEF_DIMS[len(shape)], shape, strict=True))
            extras["coef"] = Variable("coefficients of the best start", dims=_COEF_DIMS[len(shape)])
        return extras

    def _own_values(self, record: Row) -> Row:
        swept = self.study.spec.sweep
        facts = {f"{k}_used" if k in swept else k: v for k, v in record["facts"].items()}
        return facts | {f"chosen_{key}": value for key, value in record["chosen"].items()}

    def _setting_row(self, number: int, with_coef: bool) -> Row:
        record = self._record(self.selection.entries[number])
        if not self.selection.succeeded[number]:
            return {"message": record["message"], "status": [Status.FAILED]}
        if "check" in record:  # it had a job of its own
            check = self._record(self.follow_ups["check"][number])
            record |= {"admissibility_reason": check.get("message"), **check}
        return {
            **{name: value for name, value in record.items() if name in OF_SETTINGS},
            **record["starts"],
            **self._own_values(record),
            "failed": False,
            "message": "",
            "admissible": record.get("admissibility") == "admissible",
            "validation_folds": self.plan.folds[number],
            "selected": self.selected[number],
            "coef": record["arrays"]["coef"] if with_coef else None,
        }

    def _record(self, entry: int) -> Row:
        return self.journal.record(entry) if entry >= 0 else {"message": "It was not run."}

    def _write_winners(self, group: zarr.Group) -> None:
        dims = {self.study.axes[i].name: self.study.shape[i] for i in self.study.compared}
        grid = Grid(group, dims, self.sizes, size.row_bytes(self.largest) + 5 * size.SETTING_BYTES)
        for name, variable in of_winners(self.largest.has_classes).items():
            grid.add(name, variable)
        blobs, winners = _Blobs(group), self.selection.winners.ravel()
        for region, groups in grid.regions():
            rows = [self._winner_row(winners[i], blobs) for i in groups.flat]
            grid.write(region, groups.shape, rows)
            blobs.flush()

    def _winner_row(self, number: int, blobs: "_Blobs") -> Row:
        if not self.selection.succeeded[number]:
            return {}
        setting, record = self.study.setting(number), self._record(self.selection.entries[number])
        split, key = self.cases.split(setting), setting.source_key
        baselines = [self._record(self.follow_ups[name][number]) for name in BASELINES]
        row = {
            "prediction": record["prediction"],
            "observed": self.cases.source(setting).observed,
            "role": np.select([split.known, split.test], ["labelled", "test"], "unlabelled"),
            "baseline_validation_error": [b.get("validation_error", np.nan) for b in baselines],
            "baseline_test_error": [b.get("test_error", np.nan) for b in baselines],
            "baseline_message": [b.get("message", "") for b in baselines],
        }
        model = pack({"arrays": record["arrays"], "known": split.known, "test": split.test})
        row |= blobs.add("model", number, model)
        return row | blobs.add("model_data", key, self.snapshot.sources[key])


class _Blobs:
    """Packed models and tables, one after another in the array `model_bytes`."""

    def __init__(self, group: zarr.Group) -> None:
        attrs = {"long_name": "the selected models and their training data"}
        self.array = create(group, "model_bytes", {"byte": 0}, [_BYTES_CHUNK], np.uint8(0), attrs)
        self.places: dict[object, Row] = {}
        self.pending: list[bytes] = []
        self.length = 0

    def add(self, name: str, key: object, blob: bytes) -> Row:
        """The blob's span and checksum. A key that comes again is not stored again."""
        if key not in self.places:
            span, checksum = (
                [self.length, self.length + len(blob)],
                hashlib.sha256(blob).hexdigest(),
            )
            self.places[key] = {f"{name}_span": span, f"{name}_checksum": checksum}
            self.length += len(blob)
            self.pending.append(blob)
        return self.places[key]

    def flush(self) -> None:
        self.array.append(np.frombuffer(b"".join(self.pending), np.uint8))
        self.pending.clear()
