"""Named arrays: NumPy's npz and MATLAB's .mat."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
from numpy.typing import NDArray

from lmv.errors import InputError, choices
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.limits import require_archive_size, require_unpacked_size
from lmv.pipeline.tables.names import fold, matches
from lmv.pipeline.tables.table import Table

_NOT_PLAIN = "is not a plain array of real numbers, dates or text. Save it as one, without objects."


def read_matrix(path: Path, name: str) -> NDArray[Any]:
    arrays = _load(path)
    found = [key for key in arrays if key == name] or [k for k in arrays if fold(k) == fold(name)]
    if len(found) != 1:
        raise InputError(f"{path.name} has no array {name!r}. {choices(name, arrays)}")
    if arrays[found[0]] is None:
        raise InputError(f"{path.name}: {name!r} {_NOT_PLAIN}")
    return _dense(path, name, arrays[found[0]])


def read_matrices(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    """A vector gives a column under its name, and a matrix `x` the columns `x_0`, `x_1`, …"""
    patterns = [fold(pattern) for pattern in wanted]
    arrays = _load(path)
    if path.suffix.lower() == ".mat":
        arrays = {name: _as_vector(name, array, patterns) for name, array in arrays.items()}
    asked = {name for name in arrays if any(_asks_for(p, fold(name)) for p in patterns)}
    length = _row_count(arrays, asked)
    columns: list[str] = []
    data: list[NDArray[Any]] = []
    groups, unusable = {}, {}
    for name, array in arrays.items():
        if array is None:
            unusable[name] = _NOT_PLAIN
        elif array.ndim not in (1, 2) or array.shape[0] != length or 0 in array.shape:
            unusable[name] = (
                f"has shape {array.shape}, but the data have {length:,} rows. "
                "Save it as a vector or a matrix with one row for each."
            )
        elif array.ndim == 1:
            columns.append(name)
            data.append(_dense(path, name, array))
        elif name in asked or not (wanted and scipy.sparse.issparse(array)):
            groups[name] = range(len(columns), len(columns) + array.shape[1])
            matrix = _dense(path, name, array)
            data.extend((matrix.view(np.uint8) if matrix.dtype == bool else matrix).T)
            columns.extend(f"{name}_{j}" for j in range(array.shape[1]))
    rows = np.arange(1, length + 1)
    return Table(path.name, columns, data, rows, form, arrays=groups, unusable=unusable)


def _asks_for(pattern: str, name: str) -> bool:
    return matches(pattern, name) or _asks_for_columns(pattern, name)


def _asks_for_columns(pattern: str, name: str) -> bool:
    stem, _, index = pattern.rpartition("_")
    return stem == name and not index.isalpha()


def _as_vector(name: str, array: Any, patterns: Sequence[str]) -> Any:
    """MATLAB has no vectors: n×1 and 1×n are taken for one, unless asked for by their columns."""
    if array is None or array.ndim != 2 or 1 not in array.shape:
        return array
    if any(_asks_for_columns(pattern, fold(name)) for pattern in patterns):
        return array
    return (array.toarray() if scipy.sparse.issparse(array) else array).ravel()


def _row_count(arrays: dict[str, Any], asked: set[str]) -> int:
    """The length that holds the most values, among the arrays that are asked for if any are."""
    flat = {name: a for name, a in arrays.items() if a is not None and a.ndim in (1, 2)}
    values: Counter[int] = Counter()
    for name in sorted(asked & flat.keys() or flat):
        values[flat[name].shape[0]] += math.prod(flat[name].shape)
    return values.most_common(1)[0][0] if values else 0


def _dense(path: Path, name: str, array: Any) -> NDArray[Any]:
    if scipy.sparse.issparse(array):
        require_unpacked_size(8 * math.prod(array.shape), f"{path.name}: {name!r}")
        array = array.toarray()
    # Arrow takes only the usual precisions, in this machine's byte order.
    if array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):
        return np.asarray(array, np.float64)
    if array.dtype.kind == "M":
        return np.asarray(array, "datetime64[us]")
    return np.asarray(array, array.dtype.newbyteorder("="))


def _load(path: Path) -> dict[str, Any]:
    """Each array by name, or None in place of one that is not plain."""
    found = _load_mat(path) if path.suffix.lower() == ".mat" else _load_npz(path)
    return {
        name: array if hasattr(array, "dtype") and array.dtype.kind in "biufUSM" else None
        for name, array in found
    }


def _load_npz(path: Path) -> Iterator[tuple[str, Any]]:
    require_archive_size(path)
    with np.load(path, allow_pickle=False) as archive:
        for name in archive:
            try:
                yield name, archive[name]
            except ValueError:  # Objects, which only unpickling could load.
                yield name, None


def _load_mat(path: Path) -> Iterator[tuple[str, Any]]:
    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            raise InputError(f"{path.name} is a MATLAB 7.3 file. Save it again with '-v7'.")
        try:
            listed = scipy.io.whosmat(file)
        except TypeError:  # How SciPy fails on an object, which has no shape.
            raise InputError(
                f"{path.name} is damaged, or holds a MATLAB table, string or other object. "
                "Save only plain arrays, made by table2array or cellstr."
            ) from None
        cells = sum(math.prod(shape) for _, shape, kind in listed if kind != "sparse")
        require_unpacked_size(8 * cells, path.name)
        content = scipy.io.loadmat(file)
    for name, _, _ in listed:
        yield from _unnest(name, content[name])


def _unnest(name: str, array: Any) -> Iterator[tuple[str, Any]]:
    """Cells of text are one array. Other cells and a struct's fields take MATLAB's own names."""
    if not isinstance(array, np.ndarray) or not array.dtype.hasobject:
        yield name, array
    elif array.dtype.names and array.size == 1:
        for field in array.dtype.names:
            yield from _unnest(f"{name}.{field}", array[field].item())
    elif array.dtype.names or not all(hasattr(cell, "dtype") for cell in array.flat):
        yield name, None
    elif all(cell.size == 0 or (cell.dtype.kind, cell.size) == ("U", 1) for cell in array.flat):
        text = [cell.item() if cell.size else "" for cell in array.flat]
        yield name, np.array(text, dtype=np.str_).reshape(array.shape)
    else:
        for index, cell in enumerate(array.ravel(order="F"), start=1):
            yield from _unnest(f"{name}{{{index}}}", cell)
