"""Users' data files as tables."""

from lmv.pipeline.tables.cells import Column
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.read import read_array, read_table
from lmv.pipeline.tables.spelling import fold, fold_category
from lmv.pipeline.tables.table import Table

__all__ = ["Column", "Format", "Table", "fold", "fold_category", "read_array", "read_table"]
