"""The Gaussian process that a fit's kernel stands for, and the uncertainty that inputs add."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.fitting.fitted import Fitted
from lmv.fitting.function import HilbertFunction, scalar_model
from lmv.fitting.hilbert import scale_labels
from lmv.fitting.inputs import Preparation
from lmv.fitting.labelled import Labelled, Observations
from lmv.fitting.lasso.function import LassoFunction
from lmv.fitting.spec import HilbertSpec
from lmv.hilbert.sample import Sample
from lmv.losses import Squared
from lmv.uncertainty.calibration import by_class
from lmv.uncertainty.curves import CurveProcess
from lmv.uncertainty.inputs import input_deviations, temperatures
from lmv.uncertainty.process import Process


def scaled_labels(fitted: Fitted) -> Labelled:
    """The fit's labels as a Hilbert solver sees them."""
    targets = fitted.targets
    if isinstance(fitted.spec, HilbertSpec):
        return scale_labels(fitted.spec, Preparation(fitted.inputs), targets)
    return Labelled(fitted.function.model.sample, targets.combinations, targets.table, [Squared()])


def process_of(
    function: HilbertFunction | LassoFunction,
    observations: Observations,
    stored: Sequence[Mapping[str, Any]] | None = None,
) -> Process:
    """The process given these labels. With `stored` groups, it estimates nothing."""
    model = function.model
    if isinstance(function, LassoFunction) or not function.curve:
        return Process(model, *observations, stored)
    curve = function.curve
    noise = function.regulariser.gamma_a * len(np.unique(observations.pattern.rows))
    across = scalar_model(model.sample, curve.across)
    return CurveProcess((model, *observations), across, curve.along, curve.grid, noise)


def deviations_from_inputs(fitted: Fitted, rows: Sample, positions: Array | None = None) -> Array:
    """What the empty cells and far values of these rows add to each output's deviation.

    A mixture measures it on its warped labels, where a deviation does not grow with the label.
    """

    def predict(tried: Sample) -> Array:
        if fitted.mixture:
            return fitted.mixture.scores(fitted.preprocessed(tried).points[0])
        return fitted.outputs_at(fitted.preprocessed(tried), positions)

    targets = fitted.targets
    outputs = targets.table.shape[1] if positions is None else len(positions)
    labelled = fitted.inputs.given.take(targets.labelled_rows)
    return input_deviations(predict, rows, labelled, outputs * targets.parts)


def gap_temperatures(
    fitted: Fitted, rows: Sample, inverse_temperature: float, donors: int
) -> Array:
    """A column that divides the logits of these rows, as far as their empty cells call for it."""

    def logits(tried: Sample) -> Array:
        filled = fitted.preprocessed(tried)
        return inverse_temperature * by_class(fitted.sharpened(fitted.outputs_at(filled), filled))

    labelled = fitted.inputs.given.take(fitted.targets.labelled_rows)
    return temperatures(logits, rows, labelled, donors)
