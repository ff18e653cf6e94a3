"""Writing zarr arrays one chunk of settings at a time, in the form that xarray opens."""

import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from lmv.pipeline.store.variables import Variable

_CHUNK_BYTES = 4e6

Row = dict[str, Any]


def create(
    store: Path,
    name: str,
    dims: dict[str, int],
    chunks: Sequence[int],
    like: Any,
    **attrs: Any,
) -> Any:
    """An array of `like`'s type. Only floats get a fill value: xarray would mask any other."""
    dtype = np.asarray(like).dtype
    # By its own path, since a zarr.Group would look at its parents again for each array.
    return zarr.create_array(
        store / name,
        zarr_format=2,
        shape=tuple(dims.values()),
        chunks=tuple(max(1, size) for size in chunks),
        dtype=str if dtype.kind == "U" else dtype,
        fill_value=np.nan if dtype.kind == "f" else None,
        attributes={"_ARRAY_DIMENSIONS": list(dims), **attrs},
        config={"write_empty_chunks": True},
    )


def write_rows(
    store: Path,
    variables: dict[str, Variable],
    dims: list[str],
    sizes: dict[str, int],
    row_at: Callable[[int], Row],
    row_bytes: float,
) -> None:
    """Variables that share their leading `dims`, and so their chunks.

    `row_at` gives their values at a position, counted in C order. One that is too short is padded.
    """
    shape = [sizes[dim] for dim in dims]
    positions = int(_CHUNK_BYTES // row_bytes)
    chunk: list[int] = []
    for size in reversed(shape):
        chunk.insert(0, min(size, max(1, positions)))
        positions //= size
    arrays = {}
    for name, variable in variables.items():
        array_sizes = {dim: sizes[dim] for dim in (*dims, *variable.dims)}
        inner_chunks = [sizes[dim] for dim in variable.dims]
        if variable.dims[:1] == ("row",):  # a long table is cut, so that no chunk is huge
            inner_chunks[0] = min(
                inner_chunks[0], int(_CHUNK_BYTES / 8 / math.prod(inner_chunks[1:]))
            )
        chunks = [*chunk, *inner_chunks]
        attrs = {"long_name": variable.meaning, **variable.attrs}
        arrays[name] = create(store, name, array_sizes, chunks, variable.absent, **attrs)
    numbers = np.arange(math.prod(shape)).reshape(shape)
    for corner in itertools.product(*map(range, itertools.repeat(0), shape, chunk)):
        region = tuple(slice(i, i + step) for i, step in zip(corner, chunk, strict=True))
        rows = [row_at(number) for number in numbers[region].ravel().tolist()]
        for name, array in arrays.items():
            inner = array.shape[len(dims) :]
            block = _padded([row.get(name) for row in rows], inner, variables[name].absent)
            array[region] = block.reshape(*numbers[region].shape, *inner)


def _padded(values: list[Any], shape: tuple[int, ...], absent: Any) -> Any:
    dtype = np.dtypes.StringDType() if isinstance(absent, str) else None
    block = np.full((len(values), *shape), absent, dtype)
    for i, value in enumerate(values):
        if value is not None:
            whole = not shape or getattr(value, "shape", None) == shape
            place: Any = i if whole else (i, *map(slice, np.shape(value)))
            block[place] = value
    return block
