"""The keys of a study's `data:` section that say how its file is to be read."""

from dataclasses import dataclass
from typing import Any, Literal

from lmv.rules import TEXT, TEXTS, one_of, text, whole, written
from lmv.specs import keys_of, keyword

Mark = Literal[".", ","]


@dataclass(frozen=True)
class Format:
    """How a file is written. A key is needed only where the file itself leaves it open."""

    sheet: str | None = keyword(TEXT, None)
    """The name of the workbook's sheet to read."""
    separator: str | None = keyword(text(r'[^"\r\n]', 'one character, as ";" or "\\t"'), None)
    encoding: str | None = keyword(TEXT, None)
    """The text encoding, if it is not UTF-8, UTF-16 or Windows-1252."""
    header_row: int | None = keyword(written(whole(1)), None)
    """The number of the row that holds the column names."""
    footer_rows: int | None = keyword(written(whole(0)), None)
    """How many rows of totals or notes end the table; they are left out."""
    decimal: Mark | None = keyword(one_of(".", ","), None)
    """The decimal mark. The other mark may then group thousands."""
    date_format: str | None = keyword(text(".*%.*", 'a format such as "%d/%m/%Y"'), None)
    missing: list[str] | None = keyword(TEXTS, None)
    """More spellings of an empty cell, as [n.d., -999]."""
    categories: list[str] = keyword(TEXTS, [])
    """Columns to read as categories even though they look like numbers or dates."""

    def for_another_file(self) -> dict[str, Any]:
        """The keys but for those that say where the table lies in one particular file."""
        particular = ("sheet", "header_row", "footer_rows")
        return {key: getattr(self, key) for key in keys_of(Format) if key not in particular}
