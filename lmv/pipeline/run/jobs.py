"""The four kinds of work that a worker does for a setting, and the record that each leaves."""

import time
import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from lmv.admissibility import LebesgueCheck, lebesgue_constant
from lmv.admissibility.verdict import worst
from lmv.arrays import Indices, NamedArrays
from lmv.errors import InputError
from lmv.pipeline.data.cases import Case, Cases
from lmv.pipeline.data.packing import digest, pack
from lmv.pipeline.run.baselines import BASELINES
from lmv.solution import Starts

Record = dict[str, Any]


class Job(NamedTuple):
    kind: str
    """The method of `Jobs` that does it."""
    number: int
    arguments: dict[str, Any]


class Outcome(NamedTuple):
    """A packed record, with the few fields that the driver needs without unpacking it."""

    record: bytes
    failed: bool
    error: float = np.nan
    check: bytes = b""

    @classmethod
    def failure(cls, message: str) -> "Outcome":
        return cls(pack({"message": message}), True)


class Jobs:
    def __init__(self, cases: Cases) -> None:
        self.cases = cases
        self._checks: dict[bytes, LebesgueCheck] = {}

    def run(self, job: Job) -> Outcome:
        """One bad setting is only that: its exception becomes its record."""
        start = time.perf_counter()
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                record = getattr(self, job.kind)(self.cases.case(job.number), **job.arguments)
            record["seconds"] = time.perf_counter() - start
            error = record.get("validation_error", np.nan)
            return Outcome(pack(record), False, error, record.get("check", b""))
        except InputError as error:
            return Outcome.failure(str(error))
        except Exception as error:
            return Outcome.failure(f"{type(error).__name__}: {error}")

    def search(self, case: Case, starts: range) -> Record:
        return {
            "starts": _fields(case.model.search(self.cases.prepared(case), case.labels.y, starts))
        }

    def solve(
        self, case: Case, folds: int, earlier: Starts | None = None, validated: Record | None = None
    ) -> Record:
        prepared, y = self.cases.prepared(case), case.labels.y
        model = case.model.solve(prepared, y, earlier)
        solution, starts = model.solution_, model.solution_.starts
        if not np.isfinite(solution.objective):
            raise FloatingPointError("no start reached a finite objective")
        prediction = case.labels.decode(model.transduction_)
        return {
            "starts": _fields(starts),
            "converged": starts.converged,
            "accepted": starts.accepted,
            "n_starts": len(starts),
            "basins": solution.basins,
            "new_basin_chance": 0.0 if model.convex else starts.new_basin_chance,
            "best_objective": solution.objective,
            "best_residual": solution.residual,
            "best_status": int(solution.status),
            "lower_bound": solution.lower_bound,
            "certified": solution.certified,
            "chosen": model.chosen_,
            "facts": model.facts(),
            "prediction": prediction,
            "arrays": model.to_arrays(),
            "check": digest([(repr(kernel), points) for kernel, points in model.kernel_sets()]),
            **_test(case, prediction),
            **(validated or self._validate(case, folds, partial(model.held_out, prepared, y))),
        }

    def check(self, case: Case, arrays: NamedArrays) -> Record:
        """The Lebesgue check of each kernel on its points. The worst one speaks for the setting."""
        checks = []
        for kernel, points in case.model.from_arrays(case.inputs.X, arrays).kernel_sets():
            key = digest(repr(kernel), points)
            if key not in self._checks:
                self._checks[key] = lebesgue_constant(kernel, points)
            checks.append(self._checks[key])
        found = worst(checks)
        return {
            "lebesgue_constant": max(check.lower for check in checks),
            "lebesgue_upper": found.upper,
            "lebesgue_witness": " ".join(f"{x:.6g}" for x in np.ravel(found.at)),
            "admissibility": found.verdict,
            "admissibility_reason": found.reason,
        }

    def baseline(self, case: Case, folds: int, name: str) -> Record:
        predicted, held_out = BASELINES[name](case)
        return _test(case, case.labels.decode(predicted)) | self._validate(case, folds, held_out)

    def _validate(
        self, case: Case, count: int, held_out: Callable[[Indices], NDArray[Any]]
    ) -> Record:
        folds = self.cases.folds(case, count)
        if folds.max() < 0:
            return {}
        predicted = held_out(folds.reshape(case.labels.y.shape))
        never_hidden = folds.reshape(predicted.shape) < 0
        overall, each = case.score(
            case.labels.decode(np.where(never_hidden, 0, predicted)), folds >= 0
        )
        return {"validation_error": overall, "target_validation_error": each}


def _fields(starts: Starts) -> Record:
    return {field.name: getattr(starts, field.name) for field in fields(starts)}


def _test(case: Case, prediction: NDArray[Any]) -> Record:
    overall, each = case.score(prediction, case.split.test)
    return {"test_error": overall, "target_test_error": each}
