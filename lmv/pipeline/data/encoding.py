"""A study's input columns as the numbers that a kernel sees."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from lmv.arrays import Array, NamedArrays
from lmv.errors import InputError
from lmv.inputs.encoding import Categories, Encoding, Feature, Number, find_gaps
from lmv.pipeline.data.globe import Globe
from lmv.pipeline.data.source import Source
from lmv.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Bearing:
    """The longitude as the way east, or the latitude as the other coordinates of a `Globe`."""

    column: str
    name: str
    angles: list[str]
    """The columns of the latitude and the longitude."""
    globe: Mapping[str, Any]
    """The fields of the `Globe`."""
    unit: float
    """The kilometres that become 1. All coordinates share it, so that distances stay true."""

    @classmethod
    def fit(cls, column: str, name: str, source: Source, standardize: bool) -> Self:
        angles = [source.inputs[angle] for angle in source.geographic]
        globe = Globe.fit(*angles)
        points = globe(*angles)
        squares = np.nan_to_num(points - Scaling.of(points).centre) ** 2
        spread = np.sqrt(squares.mean(axis=0).sum() / 2)
        unit = spread if standardize and spread else 1.0
        return cls(column, name, source.geographic, asdict(globe), unit)

    @property
    def _coordinates(self) -> slice:
        return slice(1) if self.column == self.angles[1] else slice(1, None)

    @property
    def names(self) -> list[str]:
        return [f"{self.name} ({way})" for way in Globe(**self.globe).names[self._coordinates]]

    def encode(self, inputs: NamedArrays) -> Array:
        points = Globe(**self.globe)(*(inputs[angle] for angle in self.angles))
        return points[:, self._coordinates] / self.unit


_KINDS: dict[str, Any] = {"number": Number, "categories": Categories, "bearing": Bearing}
"""The features, by their names in a store."""


class EncodedInputs:
    """A fitted encoding, with the study's rows under it as `X`."""

    def __init__(self, source: Source, encoding: Encoding) -> None:
        self.encoding = encoding
        self.views = encoding.views
        features = [feature for view in self.views.values() for feature in view]
        self.names = [name for feature in features for name in feature.names]
        self.columns = list(dict.fromkeys(feature.column for feature in features))
        self._origins = [feature.column for feature in features for _ in feature.names]
        ends = np.cumsum([sum(len(f.names) for f in view) for view in self.views.values()])
        positions = [part.tolist() for part in np.split(np.arange(ends[-1]), ends[:-1])]
        self.keywords = {"views": positions, "inputs": self.names, "outputs": source.targets}
        """What tells an estimator about the columns of X and y."""
        self.X = self.frame(source.inputs, source.regions)

    @classmethod
    def fit(
        cls, source: Source, layout: str, standardized: Collection[str], optional_views: bool
    ) -> Self:
        columns = source.layouts[layout]
        gaps = find_gaps(columns, source.inputs, optional_views)

        def feature(view: str, column: str) -> Feature:
            values = source.inputs[column]
            name = f"{view}:{column}" if view else column
            if name in source.regions:
                name += " (input)"
            if column in source.geographic:
                if not set(source.geographic) <= set(columns[view]):
                    raise InputError("the columns of data.geographic belong together. Give both.")
                return Bearing.fit(column, name, source, view in standardized)
            if values.dtype.kind == "U":
                keep_case = column in source.case_sensitive
                return Categories.fit(column, name, values[~gaps[view].absent], keep_case)
            scaling = Scaling.of(values[:, None], view in standardized)
            return Number(column, name, np.iscomplexobj(values), scaling.centre, scaling.spread)

        views = {view: [feature(view, column) for column in columns[view]] for view in columns}
        return cls(source, Encoding(views, optional_views))

    def saved(self) -> dict[str, Any]:
        """The encoding as plain data."""
        names = {kind: name for name, kind in _KINDS.items()}

        def plain(feature: Any) -> list[Any]:
            return [names[type(feature)], asdict(feature)]

        views = {view: list(map(plain, features)) for view, features in self.views.items()}
        return {"views": views, "optional_views": self.encoding.optional_views}

    @classmethod
    def loaded(cls, source: Source, saved: Mapping[str, Any]) -> Self:
        views = {
            view: [_KINDS[kind](**fields) for kind, fields in features]
            for view, features in saved["views"].items()
        }
        return cls(source, Encoding(views, saved["optional_views"]))

    def by_column(self, shares: Array) -> dict[str, float]:
        """The sum for each input column, of a number for each column of `X`."""
        sums = dict.fromkeys(self.columns, 0.0)
        for column, share in zip(self._origins, shares.tolist(), strict=False):
            sums[column] += share
        return sums

    def frame(self, inputs: NamedArrays, regions: NamedArrays) -> pd.DataFrame:
        """The estimator's X, with NaN for an absent view and for the numbers that it fills in."""
        matrix = np.hstack(self.encoding.matrices(inputs))
        frame = pd.DataFrame(matrix, columns=self.names, copy=False)
        return pd.concat([frame, pd.DataFrame(regions)], axis=1) if regions else frame
