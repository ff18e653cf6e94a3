"""The kinds of work that a worker does for a setting, and the record that each leaves."""

import json
import time
import warnings
from contextlib import suppress
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lmv.admissibility.lebesgue import MAX_ROWS, check_floats, lebesgue_constant
from lmv.admissibility.verdict import worst
from lmv.arrays import Array, Indices, NamedArrays
from lmv.errors import InputError
from lmv.estimators.assessed import Assessed
from lmv.estimators.base import Model
from lmv.history import histories
from lmv.kernels import Kernel
from lmv.linalg.cache import Cache, budget
from lmv.linalg.memory import Crowded, budgeted
from lmv.metrics import METRICS
from lmv.pipeline.data.cases import Case
from lmv.pipeline.data.packing import digest, pack
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.assessment import assess
from lmv.pipeline.run.baselines import on_trial
from lmv.pipeline.run.trials import Trial, hold_out
from lmv.solution import Starts
from lmv.specs import keys_of
from lmv.validation import fold_count

Record = dict[str, Any]
AS_JSON = (
    "kernel",
    "kernels",
    "curve_kernel",
    "coupling",
    "loss",
    "regions",
    "standardize_targets",
)
"""The keywords whose chosen values are kept as JSON."""

_PROBED = 4  # points of each kernel


class Job(NamedTuple):
    kind: str
    """The method of `Jobs` that does it."""
    number: int
    arguments: dict[str, Any]
    dataset: str = ""


class Outcome(NamedTuple):
    """A packed record, with the few fields that the driver needs without unpacking it."""

    record: bytes
    failed: bool
    error: float = np.nan
    """Of the validation, turned so that the least is best."""
    check: bytes = b""
    """A digest of the kernels and points, if their Lebesgue check is left to a job of its own."""

    @classmethod
    def failure(cls, message: str) -> "Outcome":
        return cls(pack({"message": message}), True)


class Jobs:
    def __init__(self, snapshot: Snapshot) -> None:
        with snapshot.opened() as self.cases:
            self._memory, self._cache = snapshot.memory, Cache()

    def run(self, job: Job, alone: bool = True) -> Outcome:
        """One bad setting is only that: its exception becomes its record.

        Unless it is `alone`, a job that needs its neighbours' memory raises `Crowded`.
        """
        try:
            with (
                self.cases.imports.active(),
                budgeted(self._memory, crowded=not alone),
                warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            ):
                record = getattr(self, job.kind)(self.cases.case(job.number), **job.arguments)
            error = METRICS[self.cases.type.metric].sign * record.get("validation_error", np.nan)
            return Outcome(pack(record), False, error, record.get("check", b""))
        except Crowded:
            raise
        except InputError as error:
            return Outcome.failure(str(error))
        except (Exception, SystemExit) as error:
            return Outcome.failure(f"{type(error).__name__}: {error}")

    def search(self, case: Case, starts: range) -> Record:
        with histories(self.cases.study.spec.history):
            outcomes = case.model.search(self.cases.prepared(case), case.labels.y, starts)
        return {"starts": asdict(outcomes)}

    def solve(
        self, case: Case, folds: int, earlier: Starts | None = None, held: Array | None = None
    ) -> Record:
        began = time.perf_counter()
        prepared, y = self.cases.prepared(case), case.labels.y
        with histories(self.cases.study.spec.history):
            model = case.model.solve(prepared, y, earlier)
        solution, starts = model.solution_, model.solution_.starts
        if not np.isfinite(solution.objective):
            raise FloatingPointError("no start reached a finite objective")
        dealt = self.cases.folds(case, folds)
        held = hold_out(model, case, prepared, dealt) if held is None else _all_rows(held, dealt)
        record = {
            "starts": asdict(starts),
            "converged": starts.converged,
            "accepted": starts.accepted,
            "validation_folds": folds and fold_count(dealt),
            "n_starts": len(starts),
            "basins": solution.basins,
            "new_basin_chance": 0.0 if model.convex else starts.new_basin_chance,
            "best_objective": solution.objective,
            "best_residual": solution.residual,
            "best_status": int(solution.status),
            "lower_bound": solution.lower_bound,
            "certified": solution.certified,
            "chosen": {k: json.dumps(v) if k in AS_JSON else v for k, v in model.chosen_.items()},
            "facts": model.facts(),
            "prediction": case.labels.decode(model.transduction_),
            "arrays": model.to_arrays(),
            "held": held[(dealt >= 0).any(axis=1)],
            **Trial.of(model, case, dealt, held).errors(case, dealt),
        }
        record["seconds"] = time.perf_counter() - began
        sets, imported = model.kernel_sets(), self.cases.imports.behind(case.setting.model)
        if imported:
            record["probe"] = probe(sets)
        if all(_is_light(points) for _, points in sets):
            with suppress(Exception):  # the check's own job then records why it fails
                return record | self._lebesgue(model)
        kernels = [(repr(kernel), points) for kernel, points in sets]
        return record | {"check": digest(kernels, imported, model.row_exponent)}

    def check(self, case: Case) -> Record:
        """A check that the solve left undone. Any fit has the kernels, so one start will do."""
        quick = {"starts": 1, "certify": False}
        model = case.model.set_params(
            **{k: v for k, v in quick.items() if k in keys_of(type(case.model))}
        )
        return self._lebesgue(model.solve(self.cases.prepared(case), case.labels.y))

    def _lebesgue(self, model: Model[Any]) -> Record:
        """The check of each kernel on its points. The worst one speaks for the setting."""
        sets, p = model.kernel_sets(), model.row_exponent
        checks = [self._cache(lebesgue_constant, kernel, points, p=p) for kernel, points in sets]
        found = worst(checks)
        return {
            "lebesgue_constant": max(check.lower for check in checks),
            "lebesgue_upper": found.upper,
            "lebesgue_witness": " ".join(f"{x:.6g}" for x in np.ravel(found.at)),
            "admissibility": found.verdict,
            "admissibility_reason": found.reason,
        }

    def baseline(self, case: Case, folds: int, name: str, setting: int) -> Record:
        began = time.perf_counter()
        record = on_trial(self.cases, case, name, setting, folds)
        return record | {"seconds": time.perf_counter() - began}

    def assessment(self, case: Case, folds: int, arrays: NamedArrays, held: Array) -> Record:
        """Of a selected setting, from what its solve has left."""
        if not isinstance(model := case.model, Assessed):
            return {}
        prepared = self.cases.prepared(case)
        model.restore(prepared, arrays).with_labels(prepared, case.labels.y)
        dealt = self.cases.folds(case, folds)
        return assess(case, model, dealt, _all_rows(held, dealt))


def probe(sets: list[tuple[Kernel, Array]]) -> Array:
    """A few numbers by which to tell later whether a user's kernel is still the same."""
    return np.concatenate([kernel(points[:_PROBED], points).sum(axis=1) for kernel, points in sets])


def _all_rows(held: Array, folds: Indices) -> Array:
    """From those that have a hidden label, which are all that a record keeps."""
    table = np.zeros((len(folds), held.shape[1]), held.dtype)
    table[(folds >= 0).any(axis=1)] = held
    return table


def _is_light(points: Array) -> bool:
    """Whether a check of these points is too small to take the worker down, and a solve with it."""
    rows, columns = points.shape
    return rows > MAX_ROWS or 8 * check_floats(rows, columns) <= budget()  # or no K is formed
