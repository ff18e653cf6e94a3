"""A fit's calibration and importances, which wait for their first use.

A mixture needs no calibration. Any other model is calibrated on further fits.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from lmv import progress
from lmv.arrays import Array, Indices, Mask, NamedArrays
from lmv.fitting import hilbert, known
from lmv.fitting.calibration import calibrate, calibrated_deviations, default_folds, uncorrected
from lmv.fitting.fitted import Fitted
from lmv.fitting.labelled import Labelled, Observations
from lmv.fitting.posed import LearntModel, Posed
from lmv.fitting.process import gap_temperatures, process_of, scaled_labels
from lmv.fitting.spec import HilbertSpec
from lmv.fitting.verification import probe_rows, require_expected
from lmv.hilbert.model import Pattern
from lmv.hilbert.sample import Sample
from lmv.kernels import Constant, Kernel
from lmv.linalg.cache import Cache
from lmv.uncertainty.calibration import Misses, by_class
from lmv.uncertainty.importance import importances, unexplained
from lmv.uncertainty.process import Process

_COMPARED = 2000  # rows at which a fit is compared with one that has no graph
_CHECKED_LEVEL = 0.9  # the level of the intervals that a store keeps as a check
_CHECKED_PRECISION = 0.01  # their widths come from a factorisation that may be ill-conditioned


class Assessment:
    """The calibration, Gaussian process and importances of one fit. Each is computed once.

    `stored` is what `saved` gave, or a part of it. `folds` replace the default ones.
    """

    def __init__(
        self,
        fitted: Fitted,
        stored: Mapping[str, Any] | None = None,
        folds: Indices | None = None,
    ) -> None:
        self.fitted = fitted
        self._stored = stored or {}
        self._folds = folds
        self._is_verified = False

    def saved(self) -> dict[str, Any]:
        """All that intervals, probabilities and importances need, as plain arrays."""
        saved = {
            "calibration": self.calibration,
            "importances": self.importances,
            "unlabelled_share": self.unlabelled_share,
        }
        if self.fitted.spec.classes:
            return saved
        if self.fitted.mixture:
            widths = self._probe_deviations()
        else:
            pattern, values, units = self._observations
            saved["observations"] = [pattern.rows, pattern.outputs, values, units]
            if not self.fitted.function.curve:  # the process of curves estimates nothing
                saved["groups"] = [group.saved() for group in self.process.groups]
            widths = self._probe_half_widths(self.process)
        return saved | {"expected": {"values": widths, "tolerance": _CHECKED_PRECISION * widths}}

    @cached_property
    def labelled(self) -> Labelled:
        return scaled_labels(self.fitted)

    @cached_property
    def _observations(self) -> Observations:
        if "observations" not in self._stored:
            return self.labelled.observations
        rows, outputs, values, units = self._stored["observations"]
        return Observations(Pattern(rows, outputs), values, units)

    @cached_property
    def process(self) -> Process:
        process = process_of(self.fitted.function, self._observations, self._stored.get("groups"))
        if "expected" in self._stored and not self.fitted.mixture:
            widths = self._probe_half_widths(process)
            require_expected(widths, self._stored["expected"], "intervals")
        return process

    def verify(self) -> None:
        """Refuse a stored mixture whose intervals are no longer those that it was stored with."""
        if "expected" in self._stored and not self._is_verified:
            require_expected(self._probe_deviations(), self._stored["expected"], "intervals")
            self._is_verified = True

    def _probe_deviations(self) -> Array:
        assert self.fitted.mixture
        rows = probe_rows(self.fitted)
        each = self.fitted.mixture.predictive(rows.points[0], rows.groups)
        return np.array([predictive.std() for predictive in each if predictive])

    def _probe_half_widths(self, process: Process) -> Array:
        deviations = calibrated_deviations(self.calibration, process, probe_rows(self.fitted))
        return deviations * self.residuals.reach(_CHECKED_LEVEL)

    @cached_property
    def calibration(self) -> NamedArrays:
        if "calibration" in self._stored:
            return dict(self._stored["calibration"])
        if self.fitted.mixture:
            return uncorrected(self.fitted)
        folds = default_folds(self.fitted) if self._folds is None else self._folds
        with progress.shown("Calibrating"):
            return calibrate(self.fitted, lambda: self.process, folds)

    def calibrate_on(self, folds: Indices, held: Array) -> None:
        """Calibrate on folds whose `held_out` is known, which takes no further fit."""
        if not self.fitted.mixture:
            self.calibration = calibrate(self.fitted, lambda: self.process, folds, held)

    @property
    def residuals(self) -> Misses:
        """A regressor's standardised residuals on hidden labels, which size its intervals."""
        return Misses(self.calibration["calibration"])

    def hidden_levels(self) -> Array:
        """For some labels, the least level whose interval holds each while it is hidden."""
        if self.fitted.mixture:
            return self.fitted.mixture.left_out_levels()
        return self.residuals.levels(self.calibration["calibration"])

    @cached_property
    def lacks_scale(self) -> Mask:
        """Flags the outputs whose labels are all equal. A curve has one flag for all.

        A calibration tells by itself whether it could hide an output's only label.
        """
        targets = self.fitted.targets
        columns = [targets.table.ravel()] if self.fitted.function.curve else targets.table.T
        each = [labels[~np.isnan(labels)] for labels in columns]
        fewest = 1 if self.fitted.mixture else 2
        flags = np.array([len(labels) >= fewest and len(set(labels)) == 1 for labels in each])
        return flags if self.fitted.function.curve else flags.repeat(targets.parts)

    @property
    def is_uncalibrated(self) -> bool:
        """Whether some output that is predicted has no interval."""
        lacking = self.lacks_scale
        if not self.fitted.mixture:
            lacking = lacking | np.isnan(self.residuals.scales)
        shape = 1, self.fitted.targets.real_table.shape[1]
        return bool((self.fitted.blanked(np.broadcast_to(1.0 * lacking, shape)) == 1).any())

    def probabilities(self, decisions: Array, given: Sample | None = None) -> Array:
        """A classifier's probability of each class, from its outputs at the `given` rows."""
        inverse_temperature = self.calibration["calibration"]
        logits = inverse_temperature * by_class(decisions)
        if given is not None and "gap_donors" in self.calibration:
            donors = int(self.calibration["gap_donors"][0])
            logits /= gap_temperatures(self.fitted, given, inverse_temperature[0], donors)
        return np.asarray(softmax(logits, axis=1))

    @cached_property
    def importances(self) -> Array:
        """The share of what moves the predictions, for the columns of all views side by side."""
        if "importances" in self._stored:
            return np.asarray(self._stored["importances"])
        fitted = self.fitted
        sample = fitted.function.model.sample
        spreads = self._spreads()
        with progress.shown("Finding what matters"):
            shares = importances(sample.parts or sample, lambda s: fitted.outputs_at(s) / spreads)
        return np.concatenate(shares)

    @property
    def feature_importances(self) -> Array:
        """The importances by the column of X that they come from."""
        encoder = self.fitted.inputs.reader.encoder
        columns = np.concatenate(encoder.origins)
        return np.bincount(columns, self.importances, encoder.width).astype("d")

    @property
    def view_importances(self) -> Array:
        widths = list(map(len, self.fitted.inputs.reader.encoder.origins))
        return np.add.reduceat(self.importances, np.cumsum(widths) - widths)

    @cached_property
    def unlabelled_share(self) -> float:
        """The share of the predictions' variance that a fit without the graphs would not give."""
        if "unlabelled_share" in self._stored:
            return float(self._stored["unlabelled_share"])
        if not isinstance(self.fitted.spec, HilbertSpec):
            return 0.0
        spec, function = hilbert.hilbert_parts(self.fitted)
        model = function.model
        leaves = (leaf for kernel, _ in model.kernel_sets() for leaf in kernel.leaves())
        if not (function.regulariser.gamma_w or any(leaf.is_graph for leaf in leaves)):
            return 0.0
        kernels = [kernel.with_scalars(_without_graphs) for kernel in model.kernels]
        likelihoods = function.likelihoods
        bare = LearntModel(replace(model, kernels=kernels), likelihoods=likelihoods)
        if likelihoods:  # they hold the noise, relative to γ_A
            spec = replace(spec, gamma_a=function.regulariser.gamma_a)
        cache = Cache()
        posed = hilbert.pose(replace(spec, gamma_w=0.0), bare, self.labelled, cache)
        rows = model.sample.take(model.sample.order(np.arange(model.sample.n_rows))[:_COMPARED])
        without = posed.quick_function(cache)(rows)
        return unexplained(function(rows) / self._spreads(), without / self._spreads())

    def _spreads(self) -> Array | float:
        """The units in which the outputs' changes are added up."""
        return 1.0 if self.fitted.spec.classes else self.labelled.spreads

    @cached_property
    def related_problem(self) -> Posed:
        """The problem that the targets which are known at new rows join."""
        return known.related_problem(self.fitted, self.labelled)


def _without_graphs(kernel: Kernel) -> Kernel:
    """No kernel is zero, but a constant changes nothing that is compared."""
    return kernel.with_leaves(lambda leaf: Constant() if leaf.is_graph else leaf)
