"""The variables of a store. docs/store.md is checked against them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lmv.solution import Status

FORMAT_VERSION = 12


@dataclass(frozen=True)
class Variable:
    """`dims` follow the dimensions of the settings. `absent` stands where there is no value."""

    meaning: str
    absent: Any = np.nan
    dims: tuple[str, ...] = ()
    attrs: dict[str, Any] = field(default_factory=dict)


_FLAGS = {
    "flag_values": [int(status) for status in Status],
    "flag_meanings": " ".join(status.name.lower() for status in Status),
}
_START, _TARGET, _CELLS = ("start",), ("target",), ("row", "target")
_NONE = np.int32(0)

OF_SETTINGS = {
    "objective": Variable("objective at the end of each start", dims=_START),
    "residual": Variable("stationarity residual or duality gap of each start", dims=_START),
    "converged": Variable("whether the start met its tolerance", False, _START),
    "status": Variable("how the start ended", np.int8(Status.NOT_RUN), _START, _FLAGS),
    "iterations": Variable("iterations of each start", _NONE, _START),
    "accepted": Variable("converged, and lower than all earlier starts", False, _START),
    "best_objective": Variable("least objective found"),
    "best_residual": Variable("residual at the best point"),
    "best_status": Variable("how the solve ended", np.int8(Status.FAILED), attrs=_FLAGS),
    "lower_bound": Variable("proved lower bound of the objective"),
    "certified": Variable("whether the best point is proved a global minimiser", False),
    "basins": Variable("distinct objectives among converged starts", _NONE),
    "new_basin_chance": Variable("estimated chance that one more start finds a new basin"),
    "n_starts": Variable("starts that were run", _NONE),
    "seconds": Variable("time of the solve and its validation"),
    "failed": Variable("whether the setting gave no result", True),
    "message": Variable("why the setting failed", ""),
    "lebesgue_constant": Variable("largest value of the Lebesgue function that was found"),
    "lebesgue_upper": Variable("proved upper bound of the Lebesgue constant"),
    "lebesgue_witness": Variable("where that value was found, as the kernel sees the point", ""),
    "admissible": Variable("true only where a Lebesgue constant of 1 was shown", False),
    "admissibility": Variable("verdict of the Lebesgue check", "undetermined"),
    "admissibility_reason": Variable("what the verdict rests on", ""),
    "validation_error": Variable("error on training labels, each hidden in turn"),
    "validation_folds": Variable("folds that hid a label; 0 is leave-one-out", _NONE),
    "test_error": Variable("error on the test labels"),
    "target_validation_error": Variable("validation error of each target", dims=_TARGET),
    "target_test_error": Variable("test error of each target", dims=_TARGET),
    "selected": Variable("best in validation of its seed and compared values", False),
}

HISTORY = Variable("objective of each start after each iteration", dims=("start", "iteration"))
START_POINT = Variable("where each start began", dims=("start", "start_coordinate"))
INPUT_VALUE = Variable("numeric input in the file's units", dims=("row", "input"))

OF_METHODS = {
    "test_error": Variable("error of the method's selected setting on the test labels"),
    "validation_error": Variable("its error on training labels, each hidden in turn"),
    "seconds": Variable("time of all the method's settings, with their validation"),
}
FAILED = Variable("whether the method was to run, and has no result", False)
OF_SPLITS = {
    "table": Variable("hash of the table's labels", ""),
    "split": Variable("hash of which are trained on and which are tested on", ""),
}
"""The variables that a summary has for each data set and seed."""

_OF_NUMBERS = {
    "prediction_lower": Variable("lower end of the 90% interval", dims=_CELLS),
    "prediction_upper": Variable("upper end of the 90% interval", dims=_CELLS),
    "test_coverage": Variable("share of the test labels in their 90% intervals", dims=_TARGET),
    "covering_level": Variable("least level whose interval holds the test label", dims=_CELLS),
}
_OF_CLASSES = {
    "probability": Variable("probability of each class", dims=(*_CELLS, "class")),
    "validation_probability": Variable("that while the label was hidden", dims=(*_CELLS, "class")),
}


_MAY_BE_COMPLEX = (
    *("prediction", "prediction_lower", "prediction_upper", "validation_prediction"),
    *("observed", "covering_level", "coef", "input_value"),
)


def as_complex(variables: dict[str, Variable]) -> dict[str, Variable]:
    """With complex numbers in those that have the type of the labels or of the inputs."""
    none = complex(np.nan, np.nan)
    return {k: replace(v, absent=none) if k in _MAY_BE_COMPLEX else v for k, v in variables.items()}


def of_winners(classes: bool) -> dict[str, Variable]:
    """The variables with an entry for each seed and each value of the compared keys."""
    no_label = "" if classes else np.nan
    by_target = ("baseline", "target")
    return (_OF_CLASSES if classes else _OF_NUMBERS) | {
        "prediction": Variable("prediction of the selected setting", no_label, _CELLS),
        "validation_prediction": Variable(
            "prediction while the label was hidden", no_label, _CELLS
        ),
        "importance": Variable("share of what moves the predictions", dims=("input",)),
        "view_importance": Variable("that share of each view", dims=("view_name",)),
        "unlabelled_share": Variable("share of the predictions' variance that the graphs give"),
        "group_share": Variable("share of the labels' variance between groups", dims=_TARGET),
        "expected_error": Variable(
            "RMSE or error rate that the model expects on the unlabelled rows", dims=_TARGET
        ),
        "shift_p_value": Variable("p-value of the labelled rows being like the unlabelled ones"),
        "assessment_message": Variable("why there is no calibration or importance", ""),
        "observed": Variable("label in the data", no_label, _CELLS),
        "censored": Variable("-1 for an upper limit, 1 for a lower one", np.int8(0), _CELLS),
        "role": Variable("labelled, unlabelled or test", "", _CELLS),
        "fold": Variable("fold in which the label was hidden, or -1", np.int32(-1), _CELLS),
        "baseline_setting": Variable("swept values that validated best", "", ("baseline",)),
        "baseline_warning": Variable("what it said if it did not converge", "", ("baseline",)),
        "baseline_folds": Variable("folds of its validation", _NONE, ("baseline",)),
        "baseline_seconds": Variable("time of all its settings", dims=("baseline",)),
        "baseline_validation_error": Variable("validation error of a baseline", dims=("baseline",)),
        "baseline_test_error": Variable("test error of a baseline", dims=("baseline",)),
        "baseline_target_validation_error": Variable("validation error by target", dims=by_target),
        "baseline_target_test_error": Variable("test error by target", dims=by_target),
        "baseline_message": Variable("why a baseline failed", "", ("baseline",)),
        "model_span": Variable("the selected model in model_bytes", np.int64(0), ("bound",)),
        "model_checksum": Variable("SHA-256 of the selected model", ""),
        "model_inputs_span": Variable("its fitted inputs in model_bytes", np.int64(0), ("bound",)),
        "model_inputs_checksum": Variable("SHA-256 of its fitted inputs", ""),
        "model_data_span": Variable("its training data in model_bytes", np.int64(0), ("bound",)),
        "model_data_checksum": Variable("SHA-256 of its training data", ""),
    }
