"""Users' data files as tables."""

from lmv.inputs.cells import Column
from lmv.inputs.spelling import fold, fold_category
from lmv.inputs.table import Table
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.read import read_array, read_table

__all__ = ["Column", "Format", "Table", "fold", "fold_category", "read_array", "read_table"]
