"""A few stored predictions, by which a loaded model shows that it is the one that was saved."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.fitting.fitted import Fitted
from lmv.fitting.function import HilbertFunction
from lmv.hilbert.sample import Sample
from lmv.scaling import Scaling

_ROWS = 8
_PRECISION = 1e-6  # the share of the labels' spread by which a prediction may differ
_ROUNDING = 1e-11  # the share of a term of its sum by which it may differ on another machine


def probe_rows(fitted: Fitted) -> Sample:
    """The training rows at which a stored model is checked."""
    sample = fitted.training_rows
    return sample.take(np.linspace(0, sample.n_rows - 1, _ROWS).astype(np.intp))


def probe(fitted: Fitted) -> Array:
    return fitted.function(probe_rows(fitted))


def expected_predictions(fitted: Fitted, solved: Array) -> dict[str, Any]:
    """The `probe` of the model as it was `solved`, with the tolerance that it is later held to."""
    rows = probe_rows(fitted)
    function = fitted.function
    values = function(rows)
    # Large coefficients that cancel make rounding count, so its effect is measured.
    if isinstance(function, HilbertFunction) and function.mixture:
        disturbed = replace(function, mixture=_disturbed(function.mixture))(rows)
    else:
        disturbed = _disturbed(function)(rows)
    rounding = np.nan_to_num(np.abs(disturbed - values) + _ROUNDING * np.abs(values)).max(axis=0)
    spreads = Scaling.of(fitted.targets.real_table).spread
    return {"values": solved, "tolerance": _PRECISION * spreads + rounding}


def _disturbed(holder: Any) -> Any:
    noise = _ROUNDING * np.random.default_rng(0).normal(size=holder.coef.shape)
    return replace(holder, coef=holder.coef * (1 + noise))


def require_expected(values: Array, expected: Mapping[str, Any], what: str) -> None:
    before = expected["values"]
    same = values.shape == before.shape and np.all(
        (np.abs(values - before) <= expected["tolerance"]) | (np.isnan(values) & np.isnan(before))
    )
    if not same:
        raise InputError(
            f"this model now gives other {what} than when it was stored. If it has a kernel of "
            "yours, import the file as it was then, and see that its fields hold all that "
            "`resolved` fills in. Otherwise install the lmv that the store's attribute "
            "`lmv_version` names, or run the study again."
        )
