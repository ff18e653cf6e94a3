"""Which reader opens which file. Each is imported when it is needed, since some load slowly."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lmv.errors import InputError
from lmv.pipeline.tables.form import Format, require_size
from lmv.pipeline.tables.table import Table


def read_table(path: Path, form: Format, wanted: Sequence[str] = ()) -> Table:
    """Open a data file. The names or patterns in `wanted` locate its sheet and its header."""
    if (suffix := path.suffix.lower()) in (".parquet", ".pq"):
        read = _read_parquet
    elif suffix in (".xlsx", ".xlsm"):
        from lmv.pipeline.tables.workbook import read_workbook as read
    elif suffix in (".npz", ".mat"):
        from lmv.pipeline.tables.matrices import read_matrices as read
    else:
        from lmv.pipeline.tables.delimited import read_delimited as read
    with _reading(path):
        if not len(table := read(path, form, wanted)):
            raise InputError(f"{table.name} has no rows of data. Save or export it again.")
    return table


def read_array(path: Path, name: str) -> Any:
    from lmv.pipeline.tables.matrices import read_matrix

    with _reading(path):
        return read_matrix(path, name)


def _read_parquet(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as source, ParquetFile(source) as file:
        about = file.metadata
        encoded = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        # Repeated values are encoded in next to nothing, so the cells are counted as well.
        require_size(max(encoded, 8 * about.num_rows * about.num_columns), path.name)
        (table := file.read()).validate(full=True)
    data = [column.combine_chunks() for column in table.columns]
    return Table(path.name, table.column_names, data, np.arange(1, len(table) + 1), form)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and its folder.")
    require_size(path.stat().st_size, path.name, unpacked=False)
    try:
        if zipfile.is_zipfile(path):  # its members' declared sizes bound what can be read of them
            with zipfile.ZipFile(path) as archive:
                require_size(sum(own.file_size for own in archive.infolist()), path.name)
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:  # on a damaged file the libraries raise errors of every class
        remedy = "If it is empty, damaged, locked or of another type, save or export it again."
        raise InputError(f"{path.name} cannot be read ({error}). {remedy}") from error
