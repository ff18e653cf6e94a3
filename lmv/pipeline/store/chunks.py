"""Writing zarr arrays one chunk of settings at a time, in the form that xarray opens."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from lmv.arrays import Indices
from lmv.pipeline.store.variables import Variable

_CHUNK_BYTES = 4e6

Chunk = tuple[slice, ...]


def create(
    group: zarr.Group,
    name: str,
    dims: dict[str, int],
    chunks: Sequence[int],
    like: Any,
    attrs: dict[str, Any] | None = None,
) -> Any:
    """An array of `like`'s type. Only floats get a fill value: xarray would mask any other."""
    dtype = np.asarray(like).dtype
    return group.create_array(
        name,
        shape=tuple(dims.values()),
        chunks=tuple(max(1, size) for size in chunks),
        dtype=str if dtype.kind == "U" else dtype,
        fill_value=np.nan if dtype.kind == "f" else None,
        attributes={"_ARRAY_DIMENSIONS": list(dims), **(attrs or {})},
        config={"write_empty_chunks": True},
    )


def write_coordinate(group: zarr.Group, name: str, dim: str, values: NDArray[Any]) -> None:
    create(group, name, {dim: len(values)}, [len(values)], values)[:] = values


class Grid:
    """Variables that share their leading dimensions, and so their chunks."""

    def __init__(
        self, group: zarr.Group, dims: dict[str, int], sizes: dict[str, int], item_bytes: float
    ) -> None:
        """`sizes` has the further dimensions, and `item_bytes` what one position holds in all."""
        self.group, self.dims, self.sizes = group, dims, sizes
        self.arrays: dict[str, tuple[Variable, Any]] = {}
        self.chunk: list[int] = []
        positions = max(1, int(_CHUNK_BYTES // item_bytes))
        for size in reversed(dims.values()):
            self.chunk.insert(0, min(size, positions))
            positions = max(1, positions // size)

    def regions(self) -> Iterator[tuple[Chunk, Indices]]:
        """Each chunk, with the C-order numbers of its positions."""
        shape = tuple(self.dims.values())
        numbers = np.arange(math.prod(shape)).reshape(shape)
        corners = (range(0, size, step) for size, step in zip(shape, self.chunk, strict=True))
        for corner in itertools.product(*corners):
            region = tuple(slice(i, i + step) for i, step in zip(corner, self.chunk, strict=True))
            yield region, numbers[region]

    def add(self, name: str, variable: Variable) -> None:
        further = {dim: self.sizes[dim] for dim in variable.dims}
        attrs = {"long_name": variable.meaning, **variable.attrs}
        chunks = [*self.chunk, *further.values()]
        array = create(self.group, name, self.dims | further, chunks, variable.absent, attrs)
        self.arrays[name] = variable, array

    def write(self, region: Chunk, shape: tuple[int, ...], rows: list[dict[str, Any]]) -> None:
        """`rows` has the values of each position. One that is too short is padded."""
        for name, (variable, array) in self.arrays.items():
            further = tuple(self.sizes[dim] for dim in variable.dims)
            dtype = np.dtypes.StringDType() if isinstance(variable.absent, str) else None
            block = np.full((len(rows), *further), variable.absent, dtype)
            for i, row in enumerate(rows):
                if (value := row.get(name)) is not None:
                    whole = not further or getattr(value, "shape", None) == further
                    place: Any = i if whole else (i, *map(slice, np.shape(value)))
                    block[place] = value
            array[region] = block.reshape(*shape, *further)
