"""What a data file may be like: the study's keys that say how it is written, and its size."""

from dataclasses import dataclass, replace
from typing import Any, Self

from lmv.errors import LimitError
from lmv.pipeline.tables.spelling import fold, matches
from lmv.rules import TEXT, TEXTS, one_of, parsed, text, whole, written
from lmv.specs import keyword

FILE_BYTES, UNPACKED_BYTES = 2e9, 4e9


def _spellings(given: Any) -> list[str] | dict[str, list[str]]:
    if isinstance(given, dict):
        return {str(column): TEXTS.check(column, own) for column, own in given.items()}
    return list(TEXTS.check("", given))


@dataclass(frozen=True)
class Format:
    sheet: str | None = keyword(TEXT, None)
    separator: str | None = keyword(text(r'[^"\r\n]', 'one character, as ";" or "\\t"'), None)
    encoding: str | None = keyword(TEXT, None)
    columns: list[str] = keyword(TEXTS, [])
    header_row: int | None = keyword(written(whole(1)), None)
    unit_rows: int | None = keyword(written(whole(0)), None)
    footer_rows: int | None = keyword(written(whole(0)), None)
    decimal: str | None = keyword(one_of(".", ","), None)
    date_format: str | None = keyword(text(".*%.*", 'a format such as "%d/%m/%Y"'), None)
    missing: Any = keyword(parsed(_spellings), None)
    keep: list[str] = keyword(TEXTS, [])
    categories: list[str] = keyword(TEXTS, [])

    def of_column(self, name: str) -> Self:
        if not isinstance(self.missing, dict):
            return self
        lists = [own for key, own in self.missing.items() if matches(fold(key), fold(name))]
        return replace(self, missing=[cell for own in lists for cell in own] if lists else None)


def require_size(size: float, what: str, unpacked: bool = True) -> None:
    if size > (limit := UNPACKED_BYTES if unpacked else FILE_BYTES):
        cause = f"{what} {'would unpack to' if unpacked else 'takes'} at least {size / 1e9:,.1f} GB"
        raise LimitError(f"{cause}, and the limit is {limit / 1e9:g} GB. Save only what is needed.")
