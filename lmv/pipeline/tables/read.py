"""Which reader opens which file. Each is imported when it is needed, since some load slowly."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from lmv.errors import InputError
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.limits import require_file_size
from lmv.pipeline.tables.table import Table

_TEXT = (".csv", ".tsv", ".txt", ".tab", ".dat")
_WORKBOOK = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_ARRAYS = (".npz", ".mat")


def read_table(path: Path, form: Format, wanted: Sequence[str] = ()) -> Table:
    """Open a data file. The names or patterns in `wanted` locate its sheet and its header."""
    with _reading(path, _TEXT + _WORKBOOK + _PARQUET + _ARRAYS) as suffix:
        if suffix in _TEXT:
            from lmv.pipeline.tables.delimited import read_delimited as read
        elif suffix in _WORKBOOK:
            from lmv.pipeline.tables.workbook import read_workbook as read
        elif suffix in _PARQUET:
            from lmv.pipeline.tables.parquet import read_parquet as read
        else:
            from lmv.pipeline.tables.matrices import read_matrices as read
        table = read(path, form, wanted)
    if not len(table):
        raise InputError(f"{table.name} has no rows of data. Save or export it again.")
    return table


def read_array(path: Path, name: str) -> NDArray[Any]:
    """One array of an npz or .mat file, in the shape in which it is stored."""
    from lmv.pipeline.tables.matrices import read_matrix

    with _reading(path, _ARRAYS):
        return read_matrix(path, name)


@contextmanager
def _reading(path: Path, suffixes: Sequence[str]) -> Iterator[str]:
    """Check the file, give its suffix, and turn a reader's failure into an `InputError`."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and its folder.")
    if suffix not in suffixes:
        raise InputError(f"{path.name} is not of a known type. Save it as {', '.join(suffixes)}.")
    if not path.stat().st_size:
        raise InputError(f"{path.name} is empty. Save or export it again.")
    require_file_size(path)
    try:
        yield suffix
    except (InputError, ImportError):
        raise
    except Exception as error:  # On a damaged file the libraries raise errors of every class.
        raise InputError(
            f"{path.name} cannot be read as a {suffix} file ({error}). If it is damaged, locked "
            "or of another type, save or export it again."
        ) from error
