"""All that a fit takes from X without a label: how to read new rows, and how to fill their gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from lmv.arrays import Array, Mask
from lmv.hilbert.sample import Sample
from lmv.inputs.encoder import Encoder
from lmv.inputs.imputer import Imputer, ViewImputer, empty_columns, fill_cells, like_views
from lmv.linalg.cache import Cache


class Reader(Protocol):
    """Turns an X like that of the fit into numbers."""

    @property
    def encoder(self) -> Encoder: ...

    def read(self, X: Any) -> Sample:
        """The rows of X, with NaN in their empty cells."""


@dataclass(frozen=True, eq=False)
class FittedInputs:
    """An imputer is fitted when it first meets a gap, unless a store has kept it."""

    reader: Reader
    given: Sample
    """The training rows, with NaN in their empty cells."""
    stored: Mapping[str, Any] = field(default_factory=dict)
    """What `saved` gave, if the model comes from a store."""

    @cached_property
    def sample(self) -> Sample:
        """The training rows with their empty cells filled. An absent view stays absent."""
        if "cells" in self.stored:
            return replace(self.given, points=_with_cells(self.given, self.stored["cells"]))
        return self.filled(self.given)

    @cached_property
    def joined(self) -> Sample:
        """The training rows with all views side by side, and absent ones filled."""
        if "view_cells" in self.stored:
            points = np.hstack(_with_cells(self.sample, self.stored["view_cells"]))
            return replace(self.sample.joined, points=[points])
        return self.side_by_side(self.sample)

    def filled(self, rows: Sample) -> Sample:
        """Any rows with their empty cells filled. A column that training never saw is 0."""

        def guess(points: Array) -> Array:
            return self._imputer(points, self.given.points)

        return replace(rows, points=fill_cells(rows.points, self._empty_columns, guess))

    def side_by_side(self, rows: Sample) -> Sample:
        """Filled rows with all views as one. An absent view is imputed from the others."""
        lacking = ~rows.present.all(axis=1)
        if not lacking.any():
            return rows.joined
        points = np.hstack(rows.points)
        points[lacking] = self._view_imputer(points[lacking], self.sample.joined.points[0])
        return replace(rows.joined, points=[points])

    def saved(self, joined: bool) -> dict[str, Any]:
        """The imputers and the cells that they filled, for a model that takes `joined` or not."""
        saved = {"imputer": asdict(self._imputer), "cells": _cells(self.given, self.sample)}
        if joined:
            saved["view_imputer"] = asdict(self._view_imputer)
            saved["view_cells"] = _cells(self.sample, self.joined)
        return saved

    @cached_property
    def _empty_columns(self) -> list[Mask]:
        return empty_columns(self.given.points)

    @cached_property
    def _imputer(self) -> Imputer:
        fields = self.stored.get("imputer")
        return Imputer.loaded(fields) if fields else Imputer.fit(self.given.points)

    @cached_property
    def _view_imputer(self) -> ViewImputer:
        fields = self.stored.get("view_imputer")
        return ViewImputer(**fields) if fields else ViewImputer.fit(self.sample.joined.points[0])


def _cells(before: Sample, after: Sample) -> Array:
    """What `after` holds where `before` has NaN, row after row."""
    return np.asarray(np.hstack(after.points)[np.isnan(np.hstack(before.points))])


def _with_cells(before: Sample, cells: Array) -> Sequence[Array]:
    if not len(cells):
        return before.points
    points = np.hstack(before.points)
    points[np.isnan(points)] = cells
    return like_views(points, before.points)


@dataclass(frozen=True, eq=False)
class Preparation:
    """The inputs with the one cache that all settings and folds on them share."""

    inputs: FittedInputs
    cache: Cache = field(default_factory=Cache)

    @property
    def sample(self) -> Sample:
        return self.inputs.sample
