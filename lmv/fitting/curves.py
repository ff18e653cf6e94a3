"""A model whose output is a curve: (2.14) with W = L² and K(x, x') = k(x, x') B.

B is the integral operator of a kernel b along the curve. A label is the curve at some positions,
so f(x)(t) = Σ k(x, x_j) b(t, t_s) a_js: the positions are outputs, and b couples them.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmv.arrays import Array, Indices
from lmv.errors import InputError, LimitError, within
from lmv.fitting.function import Curve, HilbertFunction, scalar_model
from lmv.fitting.inputs import FittedInputs, Preparation
from lmv.fitting.labelled import Labelled
from lmv.fitting.posed import LearntModel, Posed
from lmv.fitting.positions import as_positions, positions_in
from lmv.fitting.spec import HilbertSpec, Structure
from lmv.fitting.targets import Targets
from lmv.fitting.views.structure import Views, kernel_keyword, without_coupling
from lmv.frozen import rounded
from lmv.gp.curves import USUAL, leading_scores, learn_curve
from lmv.gp.operator import USUAL_NOISE
from lmv.gp.priors import LogNormal
from lmv.hilbert.laplacians import Graphs
from lmv.hilbert.model import Combinations, HilbertModel
from lmv.hilbert.sample import Sample
from lmv.inputs.dataframes import as_pandas
from lmv.kernels import Constant, Gaussian, Kernel, Nugget, OperatorKernel, Separable, as_kernel
from lmv.kernels.localised import LocalisedKernel, ScalarTerm
from lmv.specs import as_plain
from lmv.uncertainty.covariance import Covariance, Places

MOST_POSITIONS = 5000
"""The limit of a grid, since the time grows as the cube of its size."""

_NUGGET_SPREAD = 1.5  # the prior standard deviation of the nugget's log amplitude


class _LearntCurve(NamedTuple):
    across: Sequence[Kernel]
    along: Kernel
    noise: float | None


@dataclass(frozen=True, eq=False)
class CurveOutputs(Structure):
    views: Views
    """The rows' views with their scalar kernels k."""
    along: Kernel
    grid: object = None
    """The positions as the user gave them. None reads them from the names of y's columns."""

    is_curve = True

    def read_inputs(self, X: Any) -> FittedInputs:
        return self.views.read_inputs(X)

    def read_targets(self, prepared: Preparation, y: Any) -> Targets:
        targets = self.views.read_targets(prepared, y)
        count = targets.table.shape[1]
        given = self.grid
        if given is None and isinstance(as_pandas(y), pd.DataFrame):
            given = positions_in(list(as_pandas(y).columns))
        grid = np.arange(count, dtype="d") if given is None else as_positions("grid", given)
        if len(grid) != count:
            raise InputError(
                f"grid: it has {len(grid)} positions, and y has {count} columns. Give a row "
                "for each curve and a column for each position, with NaN for a gap."
            )
        if count > MOST_POSITIONS:
            raise LimitError(
                f"grid: it has {count:,} positions, and the limit is {MOST_POSITIONS:,}. Round "
                "them to a coarser grid. The model still predicts at any position."
            )
        return replace(targets, grid=grid)

    def given_kernels(self, spec: HilbertSpec) -> list[OperatorKernel]:
        return [*self.views.given_kernels(spec), Separable(self.along)]

    def is_complex(self, spec: HilbertSpec, sample: Sample, outputs: Combinations) -> bool:
        return False  # both kernels are scalar, and so real

    def learn_model(
        self,
        spec: HilbertSpec,
        prepared: Preparation,
        targets: Targets,
        labelled: Labelled,
        learn: bool,
    ) -> LearntModel:
        """k is learnt from the curves' leading scores, and then b with the amplitudes."""
        assert targets.grid is not None
        grid = targets.grid
        cache = prepared.cache
        rows = prepared.sample.order(labelled.rows)
        y = labelled.examples.y[np.searchsorted(labelled.rows, rows)]
        y = y / (np.sqrt(np.nanmean(np.abs(y) ** 2)) or 1)
        with within("curve_kernel"):
            stand_in = (Gaussian() if self.along.trainable else self.along).resolved(grid[:, None])
        of_scores = self._describe_scores(spec, prepared, grid, rows, y, learn)
        sample = of_scores.model.sample
        chosen = dict(of_scores.chosen)
        learnt = _LearntCurve(list(map(without_coupling, of_scores.kernels)), stand_in, None)
        if learn and (spec.learns(1) or spec.gamma_a == "auto"):
            trainable = all(kernel.trainable for kernel in self.views.kernels)
            nugget = (of_scores.noise or USUAL_NOISE) if trainable else None
            kernels_given = learnt.across, nugget, self.along
            learnt = cache(_learn_curve, sample, *kernels_given, grid, rows, y, spec.search.seed)
            if learnt.along != self.along:
                chosen["curve_kernel"] = as_plain(learnt.along)
        kernels = [Separable(kernel) for kernel in learnt.across]
        if "kernel" in chosen:
            chosen["kernel"] = kernel_keyword(sample, kernels)
        model = cache(_model, sample, targets.combinations, learnt.across, learnt.along, grid)
        curve = Curve(learnt.across, learnt.along, grid)
        return LearntModel(model, kernels, curve=curve, chosen=chosen, noise=learnt.noise)

    def _describe_scores(
        self,
        spec: HilbertSpec,
        prepared: Preparation,
        grid: Array,
        rows: Indices,
        y: Array,
        learn: bool,
    ) -> LearntModel:
        """The model of views whose targets are the leading scores of these rows' curves."""
        spec = replace(spec, structure=self.views)
        cache = prepared.cache
        scores = np.zeros((len(y), 1))
        if learn and spec.learns(1):
            scores = cache(leading_scores, self.along, grid, y)
        table = np.full((prepared.sample.n_rows, scores.shape[1]), np.nan, scores.dtype)
        table[rows] = scores
        outputs = cache(Combinations.identity, scores.shape[1])
        labelled = cache(Labelled, prepared.sample, outputs, table, spec.losses)
        return self.views.learn_model(spec, prepared, Targets(table, outputs), labelled, learn)

    def graphs(self, spec: HilbertSpec, sample: Sample) -> Graphs:
        return self.views.graphs(spec, sample)

    def saved_kernels(self, function: HilbertFunction) -> dict[str, Any]:
        assert function.curve
        along = json.dumps(function.curve.along.spec())
        curve = {"grid": function.curve.grid, "curve_kernel": along}
        return self.views.saved_kernels(function) | curve

    def loaded(self, sample: Sample, targets: Targets, saved: Mapping[str, Any]) -> LearntModel:
        kernels = self.views.loaded_kernels(sample, saved)
        along = as_kernel(json.loads(saved["curve_kernel"]))
        curve = Curve(list(map(without_coupling, kernels)), along, saved["grid"])
        model = _model(sample, targets.combinations, curve.across, along, curve.grid)
        return LearntModel(model, kernels, curve=curve)

    def facts(self, posed: Posed, neighbor_recall: float) -> dict[str, float]:
        return {}


def _model(
    sample: Sample, outputs: Combinations, across: Sequence[Kernel], along: Kernel, grid: Array
) -> HilbertModel:
    coupling = along(grid)
    terms = [ScalarTerm(np.arange(len(grid)), kernel, coupling) for kernel in across]
    return HilbertModel(sample, outputs, [LocalisedKernel((term,), len(grid)) for term in terms])


def _learn_curve(
    sample: Sample,
    across: Sequence[Kernel],
    nugget: float | None,
    along: Kernel,
    grid: Array,
    rows: Indices,
    y: Array,
    seed: int,
) -> _LearntCurve:
    """The kernel along the curves of these rows, and the amplitudes of the kernel across them.

    Given a guess at the `nugget`, which is the part of a curve that its inputs do not explain, the
    kernel across the rows gains a constant and at least that nugget. With less, the inputs would be
    made to explain each curve's own level.
    """
    terms = [across]
    priors = [USUAL]
    if nugget is not None:
        terms += [[Constant()] * sample.n_views, [Nugget()] * sample.n_views]
        priors += [USUAL, LogNormal(np.log(nugget), _NUGGET_SPREAD)]
    one_output = np.zeros(1, np.intp)
    covariances = [Covariance(scalar_model(sample, term), one_output, rows) for term in terms]

    def grams(batch: Indices) -> Array:
        order = np.argsort(rows[batch])
        places = Places(sample, rows[batch][order], 0 * batch)
        back = np.argsort(order)
        stack = np.stack([term.matrix(places)[np.ix_(back, back)] for term in covariances])
        if nugget is not None:
            stack[0] += nugget * stack[2]
        return stack

    along, amplitudes, noise = learn_curve(along, grid, y, grams, priors, seed)
    if nugget is None:
        return _LearntCurve(across, along, noise / amplitudes[0])
    amplitudes[2] = rounded(amplitudes[2] + nugget * amplitudes[0])

    def completed(kernel: Kernel) -> Kernel:
        if kernel.spans_views:
            return kernel.with_parts(completed)
        parts = zip(amplitudes, (kernel, Constant(), Nugget()), strict=True)
        return as_kernel([amplitude * part for amplitude, part in parts])

    return _LearntCurve(list(map(completed, across)), along, noise)
