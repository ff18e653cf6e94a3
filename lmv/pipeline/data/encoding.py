"""A study's input columns as the numbers that a kernel sees."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from lmv.arrays import Array, NamedArrays
from lmv.errors import InputError
from lmv.estimators.targets import Scaling
from lmv.inputs.encoding import Categories, Encoding, Feature, Number, find_gaps
from lmv.pipeline.data.globe import Globe
from lmv.pipeline.data.source import Source


class Bearing:
    """The longitude as the way east, or the latitude as the rest, all in one unit."""

    def __init__(self, column: str, name: str, source: Source, standardize: bool) -> None:
        self.column, self._pair = column, source.geographic
        self._globe = Globe(*(angles := [source.inputs[own] for own in self._pair]))
        self._own = slice(1) if column == self._pair[1] else slice(1, None)
        self.names = [f"{name} ({way})" for way in self._globe.names[self._own]]
        points = self._globe(*angles)
        squares = np.nan_to_num(points - Scaling.of(points).centre) ** 2
        self._unit = standardize and np.sqrt(squares.mean(axis=0).sum() / 2)

    def encode(self, inputs: NamedArrays) -> Array:
        return self._globe(*(inputs[own] for own in self._pair))[:, self._own] / (self._unit or 1)


class EncodedInputs:
    """The study's own rows as `X`, and the features that their scales and categories make."""

    def __init__(
        self, source: Source, layout: str, standardized: Collection[str], optional_views: bool
    ) -> None:
        columns = source.layouts[layout]
        gaps = find_gaps(columns, source.inputs, optional_views)

        def feature(view: str, column: str) -> Feature:
            name, values = f"{view}:{column}" if view else column, source.inputs[column]
            name += " (input)" * (name in source.regions)
            if column in source.geographic:
                if not set(source.geographic) <= set(columns[view]):
                    raise InputError("the columns of data.geographic belong together. Give both.")
                return Bearing(column, name, source, view in standardized)
            if values.dtype.kind == "U":
                keep_case = column in source.case_sensitive
                return Categories(column, name, values[~gaps[view].absent], keep_case)
            scaling = Scaling.of(values[:, None], view in standardized)
            return Number(column, name, np.iscomplexobj(values), scaling.centre, scaling.spread)

        self.views = {view: [feature(view, c) for c in columns[view]] for view in columns}
        self.encoding = Encoding(self.views, optional_views)
        self.names = [n for features in self.views.values() for f in features for n in f.names]
        ends = np.cumsum([sum(len(f.names) for f in view) for view in self.views.values()])
        self.positions = [part.tolist() for part in np.split(np.arange(ends[-1]), ends[:-1])]
        self.columns = list(dict.fromkeys(f.column for view in self.views.values() for f in view))
        self.keywords = {"views": self.positions, "inputs": self.names, "outputs": source.targets}
        """What tells an estimator about the columns of X and y."""
        self.X = self.frame(source.inputs, source.regions)

    def by_column(self, shares: Array) -> dict[str, float]:
        """The sum for each input column, of a number for each column of `X`."""
        owners = [f.column for view in self.views.values() for f in view for _ in f.names]
        sums = dict.fromkeys(self.columns, 0.0)
        for column, share in zip(owners, shares.tolist(), strict=False):
            sums[column] += share
        return sums

    def frame(self, inputs: NamedArrays, regions: NamedArrays) -> pd.DataFrame:
        """The estimator's X, with NaN for an absent view and for the numbers that it fills in."""
        matrix = np.hstack(self.encoding.matrices(inputs))
        frame = pd.DataFrame(matrix, columns=self.names, copy=False)
        return pd.concat([frame, pd.DataFrame(regions)], axis=1) if regions else frame
