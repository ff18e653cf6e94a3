"""The array types that signatures use, and their precision."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Texts = NDArray[np.str_]
NamedArrays = dict[str, NDArray[Any]]

EPS = float(np.finfo(np.float64).eps)


class Rows:
    """A dataclass of arrays with the same rows, which are picked and set together."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names = cls.__dataclass_fields__
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def __getitem__(self, rows: Indices | Mask | slice) -> Self:
        return type(self)(*[getattr(self, name)[rows] for name in self.__dataclass_fields__])

    def __setitem__(self, rows: Indices | Mask, other: Self) -> None:
        for name in self.__dataclass_fields__:
            getattr(self, name)[rows] = getattr(other, name)
