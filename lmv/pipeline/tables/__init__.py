"""Users' data files: reading them as tables, and writing CSV."""

from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.kinds import Kind
from lmv.pipeline.tables.names import fold, fold_category
from lmv.pipeline.tables.read import read_array, read_table
from lmv.pipeline.tables.table import Table
from lmv.pipeline.tables.write import write_csv, write_rows

__all__ = [
    "Format",
    "Kind",
    "Table",
    "fold",
    "fold_category",
    "read_array",
    "read_table",
    "write_csv",
    "write_rows",
]
