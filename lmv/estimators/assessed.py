"""What a fit can say of itself: how sure it is, what it rests on, and what to label next."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lmv import progress
from lmv.arrays import Array, Indices, Mask, NamedArrays
from lmv.errors import InputError
from lmv.estimators.assessment import Assessment
from lmv.estimators.base import Model, P
from lmv.estimators.gaps import Filler
from lmv.estimators.known import Informed
from lmv.estimators.labelled import Labelled
from lmv.hilbert.model import HilbertModel, Pattern
from lmv.hilbert.sample import Sample
from lmv.inputs.encoder import Encoder, column_names
from lmv.inputs.frames import as_pandas, named_columns
from lmv.linalg.pairs import twice, unpaired
from lmv.losses import Loss
from lmv.rules import whole
from lmv.uncertainty import design
from lmv.uncertainty.inputs import input_deviations
from lmv.uncertainty.process import Process

COUNT = whole(1, design.MOST_PICKS)
_ROUNDING = 1e-10  # of the largest fitted value, below which an output has not moved


class Assessed(Model[P]):
    """A model whose kernel stands for a Gaussian process. Its preparation is a dataclass."""

    classifies: ClassVar[bool] = False
    is_curve: ClassVar[bool] = False
    """Whether the outputs are one quantity at many positions, and so share a scale."""
    _assessed_by: ClassVar[type[Assessment]] = Assessment
    _model: HilbertModel
    _encoder: Encoder
    _filler: Filler
    _flat: bool
    _target_names: Sequence[Hashable] = ()
    _uninformed: Indices

    blanks = True
    """False predicts 0 for an output that no label informs, which is the minimiser."""
    signs_only = True
    """False lets a margin loss take any label."""

    @abstractmethod
    def _read(self, X: Any) -> Sample:
        """New rows, with NaN in their empty cells."""

    def _sample(self, X: Any) -> Sample:
        return self._filled(self._read(X))

    def _filled(self, rows: Sample) -> Sample:
        """As the model sees them."""
        return replace(rows, points=self._filler(rows.points))

    def _input_deviations(self, rows: Sample, labelled: Indices, outputs: int) -> Array:
        def predict(tried: Sample) -> Array:
            return self._outputs_at(self._filled(tried))

        return input_deviations(predict, rows, self._as_given(labelled), outputs)

    def _as_given(self, rows: Indices) -> Sample:
        """Some rows of the fit, as `_read` would give them."""
        sample = self._model.sample
        return replace(sample.parts or sample, points=self._filler.views).take(rows)

    @abstractmethod
    def _outputs_at(self, sample: Sample) -> Array:
        """The prediction as a table of real numbers, two for each complex output."""

    @abstractmethod
    def _labelled(self, prepared: P, y: Any) -> Labelled: ...

    @abstractmethod
    def held_outputs(self, prepared: P, y: Any, folds: Indices) -> Array:
        """`held_out` as a table of numbers."""

    @abstractmethod
    def restore(self, prepared: P, arrays: NamedArrays) -> Self:
        """`from_arrays`, for inputs that are prepared already."""

    def from_arrays(self, X: Any, arrays: NamedArrays) -> Self:
        return self.restore(self.prepare(X), arrays)

    @property
    def is_complex(self) -> bool:
        """Whether the fitted function is."""
        return self._model.of_complex is not None

    def _numbers(self, outputs: Array) -> Array:
        """With each pair of real outputs as the complex one that it stands for."""
        return unpaired(outputs) if self.is_complex else outputs

    def _find_uninformed(self, table: Array, fitted: Array) -> Indices:
        """The outputs that have no label, and that no coupling or combination moves."""
        table, fitted = self._numbers(table), self._numbers(fitted)
        moved = np.abs(fitted) > _ROUNDING * min(1, np.nanmax(np.abs(fitted)))
        return np.flatnonzero(np.isnan(table).all(axis=0) & ~moved.any(axis=0) & self.blanks)

    def _blanked(self, outputs: Array) -> Array:
        outputs[:, twice(self._uninformed) if self.is_complex else self._uninformed] = np.nan
        return outputs

    def _require_fitting(self, labels: Array, loss: Loss) -> None:
        if np.iscomplexobj(labels):
            loss.on_pairs()
        elif self.signs_only and loss.margin and len(odd := labels[np.abs(np.abs(labels) - 1) > 0]):
            raise InputError(
                f"loss: {loss!r} takes labels of −1 and 1, and one is {odd[0]:g}. Recode them, "
                "or use a classifier or another loss."
            )

    def _in_order(self, y: Any) -> Any:
        """With the columns in the order of the fit's y, where their names tell that."""
        names = column_names(y := as_pandas(y))
        if names == self._target_names or set(names).isdisjoint(self._target_names):
            return y
        return named_columns(y, self._target_names, "y")

    def _decode(self, outputs: Array) -> NDArray[Any]:
        """Predictions in the form of the y of the fit."""
        return outputs[:, 0] if self._flat else outputs

    def held_out(self, prepared: P, y: Any, folds: Indices) -> NDArray[Any]:
        return self._decode(self.held_outputs(prepared, y, folds))

    def with_labels(self, prepared: P, y: Any, found: NamedArrays | None = None) -> Self:
        """Keep what the model was fitted to, and what an `Assessment` has `found` of it."""
        self._assessment = self._assessed_by(self, prepared, y, found or {})
        return self

    @property
    def is_assessed(self) -> bool:
        return hasattr(self, "_assessment")

    @property
    def assessment(self) -> Assessment:
        check_is_fitted(self)
        if not self.is_assessed:
            raise InputError(
                "This model was stored without its calibration, so it gives only predictions. "
                "Run the study again."
            )
        return self._assessment

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of what moves the predictions."""
        shares, columns = self.assessment.importances, np.concatenate(self._encoder.origins)
        return np.bincount(columns, shares, self.n_features_in_).astype("d")

    @property
    def view_importances_(self) -> Array:
        """The shares of each view's columns together."""
        shares, widths = self.assessment.importances, list(map(len, self._encoder.origins))
        return np.add.reduceat(shares, np.cumsum(widths) - widths)

    @property
    def unlabelled_share_(self) -> float:
        """The share of the predictions' variance that a fit without the graphs would not give."""
        return self.assessment.unlabelled_share

    def _informed(self, sample: Sample, known: Any) -> Iterable[Informed]:
        """New predictions for the rows that these known targets bear on."""
        raise InputError("known: only a multiview or localised model takes in known targets.")

    def _share_of_graphs(self, labelled: Labelled) -> float:
        return 0.0

    def suggest(
        self,
        X: Any,
        count: int = 10,
        *,
        goal: Any = True,
        measured: Any = False,
        return_targets: bool = False,
    ) -> Any:
        """The positions of the rows of X that are most worth labelling, the best first.

        Together they cut the variance over X of the targets that `goal` flags. No label is asked
        for that the fit has or that `measured` flags, so there may be fewer than `count`.
        `return_targets` adds a table that flags the targets to measure in each row.
        """
        COUNT.check("count", count)
        assessment, sample = self.assessment, self._sample(X)
        has = self._model.combinations.has[sample.regions]
        width = assessment.labelled.width
        free = has & ~_flags("measured", measured, has, width) & ~assessment.has_label(sample)
        weights = _flags("goal", goal, has, width).astype(np.float64)
        with progress.shown("Choosing rows"):
            picks, targets = self._pick(assessment.process, sample, weights, free, count)
        targets = assessment.labelled.whole(targets)[:, ::width]
        return (picks, targets) if return_targets else picks

    def _pick(
        self, process: Process, sample: Sample, weights: Array, free: Mask, count: int
    ) -> tuple[Indices, Mask]:
        rows = design.drawn(process, sample, free, count)
        sample, weights = sample.take(rows), weights[rows] * self._stakes(sample.take(rows))
        picks, targets = design.pick(process, sample, weights, free[rows], count)
        return rows[picks], targets

    def _process(
        self, model: HilbertModel, pattern: Pattern, values: Array, units: Array
    ) -> Process:
        return Process(model, pattern, values, units)

    def _stakes(self, sample: Sample) -> Array | float:
        """How much a variance at each of these rows matters."""
        return 1.0


def _flags(name: str, given: Any, cells: Mask, width: int) -> Mask:
    flags, like = np.asarray(given), cells[:, ::width]
    if flags.dtype != bool or flags.shape not in ((), like.shape[1:], like.shape, (len(like), 1)):
        raise InputError(f"{name}: give true or false for each target, in one row or in all.")
    return np.broadcast_to(flags, like.shape).repeat(width, axis=1)
