"""Named arrays: NumPy's npz and MATLAB's .mat."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import matlab
from scipy.sparse import issparse

from lmv.errors import InputError, choices
from lmv.inputs.spelling import fold, matches
from lmv.inputs.table import Table
from lmv.pipeline.tables.form import Format, require_size

_NOT_PLAIN = "is not a plain array of numbers, dates or text. Save it as one, without objects."
_MATLAB_ARRAY = re.compile(r"(complex )?(double|single|u?int\d+|logical|char|cell|struct|sparse)")


def read_matrix(path: Path, name: str) -> Any:
    arrays = _load(path)
    keys = [name] if name in arrays else [key for key in arrays if fold(key) == fold(name)]
    if len(keys) != 1 or arrays[keys[0]] is None:
        cause = _NOT_PLAIN if keys else f"is not there. {choices(name, arrays)}"
        raise InputError(f"{path.name}: the array {name!r} {cause}")
    return _dense(path, name, arrays[keys[0]])


def read_matrices(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    """A vector gives a column under its name, and a matrix `x` the columns `x_0`, `x_1`, …"""
    arrays = _load(path)
    patterns = list(map(fold, wanted))
    # A pattern such as x_0 or x_* asks for columns of the matrix x.
    stems = {p.rpartition("_")[0] for p in patterns if not p.rpartition("_")[2].isalpha()}
    asked = {n for n in arrays if fold(n) in stems or any(matches(p, fold(n)) for p in patterns)}
    unusable = {name: _NOT_PLAIN for name, array in arrays.items() if array is None}
    arrays = {name: array for name, array in arrays.items() if array is not None}
    for name, array in arrays.items() if path.suffix.lower() == ".mat" else ():
        # MATLAB has no vectors: n×1 and 1×n are taken for one, unless asked for by their columns.
        if array.ndim == 2 and 1 in array.shape and fold(name) not in stems:
            arrays[name] = _dense(path, name, array).ravel()
    tabular = {name for name, array in arrays.items() if array.ndim in (1, 2) and all(array.shape)}
    # The table gets the length that the most values share.
    values_by_length = Counter[int]()
    for name in sorted(asked & tabular or tabular):
        values_by_length[arrays[name].shape[0]] += math.prod(arrays[name].shape)
    length = max(values_by_length, key=values_by_length.__getitem__, default=0)
    columns = []
    data = []
    groups = {}
    for name, array in arrays.items():
        if name not in tabular or array.shape[0] != length:
            unusable[name] = f"has shape {array.shape}, but the data have {length:,} rows. Mend it."
        elif array.ndim == 1:
            columns.append(name)
            data.append(_dense(path, name, array))
        elif name in asked or not (wanted and issparse(array)):
            groups[name] = range(len(columns), len(columns) + array.shape[1])
            data.extend(_dense(path, name, array).T)
            columns.extend(f"{name}_{j}" for j in range(array.shape[1]))
    return Table(path.name, columns, data, np.arange(1, length + 1), form, groups, unusable)


def _dense(path: Path, name: str, array: Any) -> Any:
    if issparse(array):
        require_size(8 * math.prod(array.shape), f"{path.name}: {name!r}")
        array = array.toarray()
    if array.dtype == bool and (array.ndim > 1 or path.suffix.lower() == ".mat"):
        # Only NumPy's boolean vectors are read as the words true and false, like a table's column.
        return array.astype(np.uint8)
    # Arrow takes only the usual precisions, in this machine's byte order.
    usual = {"f": "f4" if array.itemsize == 4 else "f8", "M": "M8[us]", "m": "m8[us]"}
    return np.asarray(array, usual.get(array.dtype.kind, array.dtype.newbyteorder("=")))


def _load(path: Path) -> dict[str, Any]:
    """Each array by name, or None in place of one that is not plain."""
    loaded = _load_mat(path) if path.suffix.lower() == ".mat" else _load_npz(path)
    return {
        name: array if hasattr(array, "dtype") and array.dtype.kind in "biufcUSMm" else None
        for name, array in loaded
    }


def _load_npz(path: Path) -> Iterator[tuple[str, Any]]:
    with np.load(path, allow_pickle=False) as archive:
        for name in archive:
            try:
                yield name, archive[name]
            except ValueError:  # It holds objects, which only unpickling could load.
                yield name, None


def _load_mat(path: Path) -> Iterator[tuple[str, Any]]:
    from matio import load_from_mat, whosmat

    listed = whosmat(str(path))
    sizes = (math.prod(shape) for shape, kind in listed.values() if kind != "sparse")
    require_size(8 * sum(sizes), path.name)
    # An object such as a table stays undecoded, so that it cannot keep the arrays from loading.
    plain = [name for name, (_, kind) in listed.items() if _MATLAB_ARRAY.fullmatch(kind)]
    # Only mat-io reads version 7.3, and only SciPy reads the accented text that SciPy wrote.
    is_hdf5 = matlab.matfile_version(str(path))[0] == 2
    load = partial(load_from_mat, raw_data=True) if is_hdf5 else matlab.loadmat
    content = load(str(path), variable_names=plain) if plain else {}
    return (pair for name in listed for pair in _unnest(name, content.get(name)))


def _unnest(name: str, array: Any) -> Iterator[tuple[str, Any]]:
    """Flatten MATLAB's containers. Text cells become one array, and others get names as x{1}."""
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
