"""Named arrays: NumPy's npz and MATLAB's .mat."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy.sparse import issparse

from lmv.errors import InputError, choices
from lmv.pipeline.tables.form import Format, require_size
from lmv.pipeline.tables.spelling import fold, matches
from lmv.pipeline.tables.table import Table

_NOT_PLAIN = "is not a plain array of numbers, dates or text. Save it as one, without objects."


def read_matrix(path: Path, name: str) -> Any:
    arrays = _load(path)
    found = [key for key in arrays if key == name] or [k for k in arrays if fold(k) == fold(name)]
    if len(found) != 1 or arrays[found[0]] is None:
        cause = _NOT_PLAIN if found else f"is not there. {choices(name, arrays)}"
        raise InputError(f"{path.name}: the array {name!r} {cause}")
    return _dense(path, name, arrays[found[0]])


def read_matrices(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    """A vector gives a column under its name, and a matrix `x` the columns `x_0`, `x_1`, …"""
    arrays, patterns = _load(path), list(map(fold, wanted))
    stems = {p.rpartition("_")[0] for p in patterns if not p.rpartition("_")[2].isalpha()}
    asked = {n for n in arrays if fold(n) in stems or any(matches(p, fold(n)) for p in patterns)}
    unusable = {name: _NOT_PLAIN for name, array in arrays.items() if array is None}
    arrays, sizes = {n: a for n, a in arrays.items() if a is not None}, Counter[int]()
    for name, array in arrays.items() if path.suffix.lower() == ".mat" else ():
        # MATLAB has no vectors: n×1 and 1×n are taken for one, unless asked for by their columns.
        if array.ndim == 2 and 1 in array.shape and fold(name) not in stems:
            arrays[name] = _dense(path, name, array).ravel()
    flat = {name for name, array in arrays.items() if array.ndim in (1, 2) and all(array.shape)}
    for name in sorted(asked & flat or flat):  # the table's length is that of the most values
        sizes[arrays[name].shape[0]] += math.prod(arrays[name].shape)
    length, columns, data, groups = max(sizes, key=sizes.__getitem__, default=0), [], [], {}
    for name, array in arrays.items():
        if name not in flat or array.shape[0] != length:
            unusable[name] = f"has shape {array.shape}, but the data have {length:,} rows. Mend it."
        elif array.ndim == 1:
            columns.append(name)
            data.append(_dense(path, name, array))
        elif name in asked or not (wanted and issparse(array)):
            groups[name] = range(len(columns), len(columns) + array.shape[1])
            matrix = _dense(path, name, array)
            data.extend((matrix.view(np.uint8) if matrix.dtype == bool else matrix).T)
            columns.extend(f"{name}_{j}" for j in range(array.shape[1]))
    return Table(path.name, columns, data, np.arange(1, length + 1), form, groups, unusable)


def _dense(path: Path, name: str, array: Any) -> Any:
    if issparse(array):
        require_size(8 * math.prod(array.shape), f"{path.name}: {name!r}")
        array = array.toarray()
    # Arrow takes only the usual precisions, in this machine's byte order.
    usual = {"f": "f4" if array.itemsize == 4 else "f8", "M": "M8[us]", "m": "m8[us]"}
    return np.asarray(array, usual.get(array.dtype.kind, array.dtype.newbyteorder("=")))


def _load(path: Path) -> dict[str, Any]:
    """Each array by name, or None in place of one that is not plain."""
    found = _load_mat(path) if path.suffix.lower() == ".mat" else _load_npz(path)
    return {n: a if hasattr(a, "dtype") and a.dtype.kind in "biufcUSMm" else None for n, a in found}


def _load_npz(path: Path) -> Iterator[tuple[str, Any]]:
    with np.load(path, allow_pickle=False) as archive:
        for name in archive:
            try:
                yield name, archive[name]
            except ValueError:  # objects, which only unpickling could load
                yield name, None


def _load_mat(path: Path) -> Iterator[tuple[str, Any]]:
    if scipy.io.matlab.matfile_version(str(path))[0] == 2:  # 7.3, which is HDF5
        from matio import load_from_mat as load
        from matio import whosmat

        listed = [(name, *about) for name, about in whosmat(path).items()]
    else:
        try:
            listed, load = scipy.io.whosmat(str(path)), scipy.io.loadmat
        except TypeError:  # how SciPy fails on an object, which has no shape
            raise ValueError("a table or string must go through table2array or cellstr") from None
    require_size(8 * sum(math.prod(size) for _, size, k in listed if k != "sparse"), path.name)
    content = load(str(path))
    return (own for name, _, _ in listed for own in _unnest(name, content[name]))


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
