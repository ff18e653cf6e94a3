"""How a table's cells are written, as far as the user says so."""

from dataclasses import dataclass, replace
from typing import Any, Self

from lmv.inputs.spelling import fold, matches
from lmv.rules import TEXTS, one_of, parsed, text
from lmv.specs import keyword


def _spellings(given: Any) -> list[str] | dict[str, list[str]]:
    if isinstance(given, dict):
        return {str(column): TEXTS.check(column, cells) for column, cells in given.items()}
    return list(TEXTS.check("", given))


@dataclass(frozen=True)
class Notation:
    decimal: str | None = keyword(one_of(".", ","), None)
    date_format: str | None = keyword(text(".*%.*", 'a format such as "%d/%m/%Y"'), None)
    missing: Any = keyword(parsed(_spellings), None)
    keep: list[str] = keyword(TEXTS, [])
    categories: list[str] = keyword(TEXTS, [])
    case_sensitive: list[str] | None = keyword(TEXTS, None)

    def of_column(self, name: str) -> Self:
        """A copy whose `missing` is the list that holds for this column."""
        if not isinstance(self.missing, dict):
            return self
        lists = [cells for key, cells in self.missing.items() if matches(fold(key), fold(name))]
        spellings = [cell for cells in lists for cell in cells]
        return replace(self, missing=spellings if lists else None)

    def keeps_case(self, name: str) -> bool:
        return any(matches(fold(pattern), fold(name)) for pattern in self.case_sensitive or ())
