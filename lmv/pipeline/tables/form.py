"""The keys of a study's `data:` section that say how its file is to be read."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

Mark = Literal[".", ","]


class Format(BaseModel):
    """How a file is written. A key is needed only where the file itself leaves it open."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    sheet: str | None = Field(None, description="The name of the workbook's sheet to read.")
    separator: str | None = Field(
        None, pattern=r'^[^"\r\n]$', description='The character between cells, as ";" or "\\t".'
    )
    encoding: str | None = Field(
        None, description="The text encoding, if it is not UTF-8, UTF-16 or Windows-1252."
    )
    header_row: int | None = Field(
        None, ge=1, description="The number of the row that holds the column names."
    )
    footer_rows: int | None = Field(
        None, ge=0, description="How many rows of totals or notes end the table; they are left out."
    )
    decimal: Mark | None = Field(
        None, description="The decimal mark. The other mark may then group thousands."
    )
    date_format: str | None = Field(
        None, pattern="%", description='How dates are written, as "%d/%m/%Y".'
    )
    missing: tuple[str, ...] | None = Field(
        None, description="More spellings of an empty cell, as [n.d., -999]."
    )
    categories: tuple[str, ...] = Field(
        (), description="Columns to read as categories even though they look like numbers or dates."
    )

    @field_validator("missing", "categories", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int | float) else value

    def for_another_file(self) -> Self:
        """This format without the keys that say where the table lies in one particular file."""
        return self.model_copy(update=dict.fromkeys(["sheet", "header_row", "footer_rows"]))
