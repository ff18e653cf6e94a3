import pytest

from lmv.pipeline.tables import Format, read_table
from lmv.specs import from_fields


@pytest.fixture
def read(tmp_path):
    """Read this text, or these bytes, as a CSV file."""

    def read(content, wanted=(), **form):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, from_fields(Format, form), wanted)

    return read


@pytest.fixture
def column(read):
    """A table whose column `x` holds these cells, from row 2 on."""

    def column(*cells, **form):
        return read("x;id\n" + "".join(f"{cell};r\n" for cell in cells), separator=";", **form)

    return column
