"""Which reader opens which file. Each is imported when it is needed, since some load slowly."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lmv.errors import InputError
from lmv.inputs.dataframes import table_of
from lmv.inputs.table import Table
from lmv.pipeline.tables.form import Format, require_size


def read_table(path: Path, form: Format, wanted: Sequence[str] = ()) -> Table:
    """Open a data file. The names or patterns in `wanted` locate its sheet and its header."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        read = _read_parquet
    elif suffix == ".dta":
        read = _read_stata
    elif suffix in (".xlsx", ".xlsm", ".xls"):
        from lmv.pipeline.tables.workbook import read_workbook as read
    elif suffix in (".npz", ".mat"):
        from lmv.pipeline.tables.matrices import read_matrices as read
    else:
        from lmv.pipeline.tables.delimited import read_delimited as read
    with _reading(path):
        table = read(path, form, wanted)
        if not len(table):
            raise InputError(f"{table.name} has no rows of data. Save or export it again.")
    return table


def read_array(path: Path, name: str) -> Any:
    from lmv.pipeline.tables.matrices import read_matrix

    with _reading(path):
        return read_matrix(path, name)


def _read_parquet(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as source, ParquetFile(source) as file:
        metadata = file.metadata
        encoded = sum(
            metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups)
        )
        # Repeated values are encoded in next to nothing, so the cells are counted as well.
        require_size(max(encoded, 8 * metadata.num_rows * metadata.num_columns), path.name)
        table = file.read()
        table.validate(full=True)
    columns = list(zip(table.column_names, table.columns, strict=True))
    columns = [(name, values.combine_chunks()) for name, values in columns]
    # pandas saves its index too. One without a name only numbers the rows.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):  # A range index has no column in the file.
            numbers = np.arange(index["start"], index["stop"], index["step"])
            if index["name"] not in (None, *table.column_names) and len(numbers) == len(table):
                columns.append((str(index["name"]), numbers))
        elif index.startswith("__index_level_") and index not in wanted:
            columns = [column for column in columns if column[0] != index]
    names = [name for name, _ in columns]
    data = [values for _, values in columns]
    return Table(path.name, names, data, np.arange(1, len(table) + 1), form)


def _read_stata(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    frame = pd.read_stata(path)
    for name, values in frame.select_dtypes("category").items():
        # A numeric column may have labels only for its special codes, such as "refused" for 99.
        if not all(isinstance(value, str) for value in values.cat.categories):
            frame[name] = values.astype(object)
    return table_of(path.name, frame, form, first_row=1)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and its folder.")
    require_size(path.stat().st_size, path.name, unpacked=False)
    try:
        if zipfile.is_zipfile(path):  # No member can be read beyond the size that it declares.
            with zipfile.ZipFile(path) as archive:
                require_size(sum(member.file_size for member in archive.infolist()), path.name)
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:  # on a damaged file the libraries raise errors of every class
        remedy = "If it is empty, damaged, locked or of another type, save or export it again."
        raise InputError(f"{path.name} cannot be read ({error}). {remedy}") from error
