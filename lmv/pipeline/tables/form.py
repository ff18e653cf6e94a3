"""What a data file may be like: the study's keys that say how it is written, and its size."""

from dataclasses import dataclass

from lmv.errors import LimitError
from lmv.inputs.notation import Notation
from lmv.rules import TEXT, TEXTS, text, whole, written
from lmv.specs import keyword

FILE_BYTES = 2e9
UNPACKED_BYTES = 4e9


@dataclass(frozen=True)
class Format(Notation):
    sheet: str | None = keyword(TEXT, None)
    separator: str | None = keyword(text(r'[^"\r\n]', 'one character, as ";" or "\\t"'), None)
    encoding: str | None = keyword(TEXT, None)
    columns: list[str] = keyword(TEXTS, [])
    header_row: int | None = keyword(written(whole(1)), None)
    unit_rows: int | None = keyword(written(whole(0)), None)
    footer_rows: int | None = keyword(written(whole(0)), None)


def require_size(size: float, what: str, unpacked: bool = True) -> None:
    limit = UNPACKED_BYTES if unpacked else FILE_BYTES
    if size > limit:
        cause = f"{what} {'would unpack to' if unpacked else 'takes'} at least {size / 1e9:,.1f} GB"
        raise LimitError(f"{cause}, and the limit is {limit / 1e9:g} GB. Save only what is needed.")
