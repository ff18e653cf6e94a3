"""The four kinds of work that a worker does for a setting, and the record that each leaves."""

import json
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from lmv.admissibility.lebesgue import MAX_ROWS, lebesgue_constant
from lmv.admissibility.verdict import worst
from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.kernels import Kernel
from lmv.linalg.cache import Cache, budget
from lmv.pipeline.data.cases import Case, Cases
from lmv.pipeline.data.packing import digest, pack
from lmv.pipeline.run.baselines import BASELINES
from lmv.solution import Starts
from lmv.specs import keys_of

Record = dict[str, Any]
AS_JSON = ("kernel", "kernels", "coupling", "loss", "regions")
"""The keywords whose chosen values are kept as JSON."""

# A check holds about five arrays like K, and as many of its samples, which are 64 for each point.
_CHECK_ARRAYS = 5
_SAMPLES_A_POINT = 64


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
    """A digest of the kernels and points, if their Lebesgue check is left to a job of its own."""

    @classmethod
    def failure(cls, message: str) -> "Outcome":
        return cls(pack({"message": message}), True)


class Jobs:
    def __init__(self, cases: Cases) -> None:
        self.cases, self._cache = cases, Cache()

    def run(self, job: Job) -> Outcome:
        """One bad setting is only that: its exception becomes its record."""
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                record = getattr(self, job.kind)(self.cases.case(job.number), **job.arguments)
            error = record.get("validation_error", np.nan)
            return Outcome(pack(record), False, error, record.get("check", b""))
        except InputError as error:
            return Outcome.failure(str(error))
        except Exception as error:
            return Outcome.failure(f"{type(error).__name__}: {error}")

    def search(self, case: Case, starts: range) -> Record:
        outcomes = case.model.search(self.cases.prepared(case), case.labels.y, starts)
        return {"starts": asdict(outcomes)}

    def solve(
        self, case: Case, folds: int, earlier: Starts | None = None, validated: Record | None = None
    ) -> Record:
        began = time.perf_counter()
        prepared, y = self.cases.prepared(case), case.labels.y
        model = case.model.solve(prepared, y, earlier)
        solution, starts = model.solution_, model.solution_.starts
        if not np.isfinite(solution.objective):
            raise FloatingPointError("no start reached a finite objective")
        prediction = case.labels.decode(model.transduction_)
        record = {
            "starts": asdict(starts),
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
            "chosen": {k: json.dumps(v) if k in AS_JSON else v for k, v in model.chosen_.items()},
            "facts": model.facts(),
            "prediction": prediction,
            "arrays": model.to_arrays(),
            **case.labels.score(prediction, case.split.test, "test"),
            **(validated or self._validate(case, folds, partial(model.held_out, prepared, y))),
        }
        record["seconds"] = time.perf_counter() - began
        sets = model.kernel_sets()
        if all(_is_light(points) for _, points in sets):
            with suppress(Exception):  # the check's own job then records why it fails
                return record | self._lebesgue(sets)
        return record | {"check": digest([(repr(kernel), points) for kernel, points in sets])}

    def check(self, case: Case) -> Record:
        """A check that the solve left undone. Any fit has the kernels, so one start will do."""
        quick = {"starts": 1, "certify": False}
        model = case.model.set_params(
            **{k: v for k, v in quick.items() if k in keys_of(type(case.model))}
        )
        return self._lebesgue(model.solve(self.cases.prepared(case), case.labels.y).kernel_sets())

    def _lebesgue(self, sets: list[tuple[Kernel, Array]]) -> Record:
        """The check of each kernel on its points. The worst one speaks for the setting."""
        checks = [self._cache(lebesgue_constant, kernel, points) for kernel, points in sets]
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
        errors = case.labels.score(case.labels.decode(predicted), case.split.test, "test")
        return errors | self._validate(case, folds, held_out)

    def _validate(
        self, case: Case, count: int, held_out: Callable[[Indices], NDArray[Any]]
    ) -> Record:
        folds = self.cases.folds(case, count)
        if folds.max() < 0:
            return {}
        predicted = held_out(folds.reshape(case.labels.y.shape))
        never_hidden = folds.reshape(predicted.shape) < 0
        decoded = case.labels.decode(np.where(never_hidden, 0, predicted))
        return case.labels.score(decoded, folds >= 0, "validation")


def _is_light(points: Array) -> bool:
    """Whether a check of these points is too small to take the worker down, and a solve with it."""
    rows, columns = points.shape
    need = 8 * _CHECK_ARRAYS * rows * (rows + _SAMPLES_A_POINT * columns)
    return bool(rows > MAX_ROWS or need <= budget())  # past MAX_ROWS, no K is formed
