"""The limits on a data file, checked before its content is loaded."""

import zipfile
from pathlib import Path

from lmv.errors import LimitError

FILE_BYTES = 2e9
UNPACKED_BYTES = 4e9
_REMEDY = "Save a copy with only the rows and columns that the study needs."


def require_file_size(path: Path) -> None:
    _require(path.stat().st_size, FILE_BYTES, f"{path.name} takes", _REMEDY)


def require_unpacked_size(size: float, what: str, remedy: str = _REMEDY) -> None:
    _require(size, UNPACKED_BYTES, f"{what} would unpack to about", remedy)


def require_archive_size(path: Path) -> None:
    """The declared sizes of a zip archive's members bound what can be read from it."""
    with zipfile.ZipFile(path) as archive:
        require_unpacked_size(sum(member.file_size for member in archive.infolist()), path.name)


def _require(size: float, limit: float, what: str, remedy: str) -> None:
    if size > limit:
        raise LimitError(
            f"{what} {size / 1e9:,.1f} GB, and the limit is {limit / 1e9:g} GB. {remedy}"
        )
