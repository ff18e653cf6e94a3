"""The kinds of work that a worker does for a setting, and the record that each leaves."""

import json
import time
import warnings
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lmv.admissibility.lebesgue import MAX_ROWS, check_floats, lebesgue_constant
from lmv.admissibility.verdict import worst
from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.fitting.fit import fit, run_starts
from lmv.fitting.fitted import Fitted
from lmv.fitting.saving import restore, saved_function
from lmv.fitting.verification import probe, require_expected
from lmv.history import histories
from lmv.linalg.cache import Cache, budget
from lmv.linalg.memory import Crowded, budgeted
from lmv.metrics import METRICS
from lmv.pipeline.data.cases import Case
from lmv.pipeline.data.packing import digest, pack
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.assessment import assess, saved_model
from lmv.pipeline.run.baselines import on_trial
from lmv.pipeline.run.trials import Trial, hold_out
from lmv.solution import Starts
from lmv.validation import fold_count

Record = dict[str, Any]
AS_JSON = (
    "kernel",
    "kernels",
    "curve_kernel",
    "coupling",
    "loss",
    "likelihood",
    "regions",
    "standardize_targets",
)
"""The keywords whose chosen values are kept as JSON."""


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
    """The validation error, turned so that the least is best."""
    check: bytes = b""
    """A digest of the kernels and points, if their Lebesgue check is left to a job of its own."""

    @classmethod
    def failure(cls, message: str) -> "Outcome":
        return cls(pack({"message": message}), True)


class Jobs:
    def __init__(self, snapshot: Snapshot) -> None:
        with snapshot.opened() as self.cases:
            self._memory = snapshot.memory
            self._cache = Cache()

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
            outcomes = run_starts(case.spec, self.cases.prepared(case), self.cases.y(case), starts)
        return {"starts": asdict(outcomes)}

    def solve(
        self, case: Case, folds: int, earlier: Starts | None = None, held: Array | None = None
    ) -> Record:
        began = time.perf_counter()
        prepared = self.cases.prepared(case)
        with histories(self.cases.study.spec.history):
            fitted = fit(case.spec, prepared, self.cases.y(case), earlier)
        assert fitted.report
        solution = fitted.report.solution
        starts = solution.starts
        if not np.isfinite(solution.objective):
            raise FloatingPointError("no start reached a finite objective")
        dealt = self.cases.folds(case, folds)
        held = (
            hold_out(fitted, case, dealt, prepared.cache)
            if held is None
            else _all_rows(held, dealt)
        )
        record = {
            "starts": asdict(starts),
            "converged": starts.converged,
            "accepted": starts.accepted,
            "validation_folds": folds and fold_count(dealt),
            "n_starts": len(starts),
            "basins": solution.basins,
            "new_basin_chance": 0.0 if case.spec.convex else starts.new_basin_chance,
            "best_objective": solution.objective,
            "best_residual": solution.residual,
            "best_status": int(solution.status),
            "lower_bound": solution.lower_bound,
            "certified": solution.certified,
            "chosen": {k: json.dumps(v) if k in AS_JSON else v for k, v in fitted.chosen.items()},
            "facts": fitted.report.facts,
            "prediction": case.labels.decode(fitted.transduction),
            "function": saved_function(fitted),
            "probe": probe(fitted),
            "held": held[(dealt >= 0).any(axis=1)],
            **Trial.of(fitted, case, dealt, held).errors(case, dealt),
        }
        record["seconds"] = time.perf_counter() - began
        sets = fitted.kernel_sets()
        if all(_is_light(points) for _, points in sets):
            with suppress(Exception):  # the check's own job then records why it fails
                return record | self._lebesgue(fitted)
        kernels = [(repr(kernel), points) for kernel, points in sets]
        imported = self.cases.imports.behind(case.setting.model)
        return record | {"check": digest(kernels, imported, fitted.row_exponent)}

    def check(self, case: Case) -> Record:
        """A check that the solve left undone. Any fit has the kernels, so one start will do."""
        spec = replace(case.spec, search=replace(case.spec.search, starts=1, certify=False))
        return self._lebesgue(fit(spec, self.cases.prepared(case), self.cases.y(case)))

    def _lebesgue(self, fitted: Fitted) -> Record:
        """The check of each kernel on its points. The worst one speaks for the setting."""
        checks = [
            self._cache(lebesgue_constant, kernel, points, p=fitted.row_exponent)
            for kernel, points in fitted.kernel_sets()
        ]
        decisive = worst(checks)
        return {
            "lebesgue_constant": max(check.lower for check in checks),
            "lebesgue_upper": decisive.upper,
            "lebesgue_witness": " ".join(f"{x:.6g}" for x in np.ravel(decisive.at)),
            "admissibility": decisive.verdict,
            "admissibility_reason": decisive.reason,
        }

    def baseline(self, case: Case, folds: int, name: str, setting: int) -> Record:
        began = time.perf_counter()
        record = on_trial(self.cases, case, name, setting, folds)
        return record | {"seconds": time.perf_counter() - began}

    def assessment(self, case: Case, folds: int, solved: Record) -> Record:
        """What a store keeps of a selected setting, beyond the record that its solve left."""
        fitted = restore(
            case.spec, self.cases.prepared(case), case.labels.measured, solved["function"]
        )
        saved = saved_model(case, fitted, solved["probe"])
        require_expected(probe(fitted), saved["expected"], "predictions")
        dealt = self.cases.folds(case, folds)
        return assess(case, fitted, dealt, _all_rows(solved["held"], dealt)) | saved


def _all_rows(held: Array, folds: Indices) -> Array:
    """A table of all rows. A record keeps only those that have a hidden label."""
    table = np.zeros((len(folds), held.shape[1]), held.dtype)
    table[(folds >= 0).any(axis=1)] = held
    return table


def _is_light(points: Array) -> bool:
    """Whether a check of these points is too small to take the worker down, and a solve with it."""
    rows, columns = points.shape
    return rows > MAX_ROWS or 8 * check_floats(rows, columns) <= budget()  # or no K is formed
