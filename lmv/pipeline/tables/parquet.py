"""Parquet files, read by Arrow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.limits import require_unpacked_size
from lmv.pipeline.tables.table import Table


def read_parquet(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    with path.open("rb") as source, pq.ParquetFile(source) as file:
        about = file.metadata
        encoded = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        # Repeated values are encoded in next to nothing, so the cells are counted as well.
        require_unpacked_size(max(encoded, 8 * about.num_rows * about.num_columns), path.name)
        table = file.read()
    table.validate(full=True)
    data = [_plain(column).combine_chunks() for column in table.columns]
    return Table(path.name, table.column_names, data, np.arange(1, len(table) + 1), form)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if pa.types.is_decimal(column.type):  # By way of text, which rounds correctly.
        return column.cast(pa.string()).cast(pa.float64())
    return column
