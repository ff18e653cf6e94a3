"""One line for each study: the table that ends a run, and `index.html`.

A run keeps each study's line, so neither needs to open a store.
"""

import json
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from lmv.errors import first_few
from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.locks import locked
from lmv.pipeline.run.workspace import WORK, Workspace
from lmv.pipeline.store.swap import attributes

HEADER = (
    *("page", "settings", "failed", "objective", "residual", "admissible"),
    *("error", "best baseline"),
)
LEGEND = (
    "The best objective and the worst residual are over all settings. Only a group lasso needs an "
    "admissible kernel. The error is on the test, or (*) in validation, for the values that "
    "validate best at the largest label budget."
)

_WIDTH = 100
_TITLE = "All studies"
_LOCK_SECONDS = 60


@dataclass(frozen=True)
class Overview:
    cells: list[str]
    """The cells under `HEADER`, without the first column."""
    measure: str
    """What the error is, and of which compared values."""
    remarks: list[str]
    """What else the study's page reports, such as "failures"."""
    fingerprint: str
    """The fingerprint of the store that this line describes."""

    def keep(self, workspace: Workspace) -> None:
        write_whole(workspace.overview, json.dumps(asdict(self)).encode())

    @classmethod
    def kept(cls, workspace: Workspace) -> Self | None:
        with suppress(OSError, ValueError, TypeError):
            overview = cls(**json.loads(workspace.overview.read_bytes()))
            if overview.fingerprint == attributes(workspace.store).get("fingerprint"):
                return overview
        return None


def wrapped(text: str, indent: int = 0) -> list[str]:
    """Wrap text into lines that fit the terminal. Names and paths stay whole."""
    first = " " * indent
    later = " " * (indent + 2)
    wrapper = textwrap.TextWrapper(
        _WIDTH, first, later, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(text)


def closing_table(out: Path, overviews: dict[str, Overview | None]) -> list[str]:
    """The table that ends a run. `overviews` is by name, with None for an unfinished study."""
    lines = [*_table_lines(overviews), "", *wrapped(LEGEND)]
    studies: dict[str, list[str]] = {}
    for name, overview in overviews.items():
        for remark in overview.remarks if overview else ():
            studies.setdefault(remark, []).append(name)
    for remark, names in sorted(studies.items()):
        lines += wrapped(f"Pages that tell of {remark}: {first_few(names)}.")
    return [*lines, f"All pages: {(index_of(out) or out).absolute()}"]


def _table_lines(overviews: dict[str, Overview | None]) -> Iterator[str]:
    rows = {f"{name}.html": overview.cells for name, overview in overviews.items() if overview}
    widths = [max(map(len, column)) for column in zip(HEADER[1:], *rows.values(), strict=True)]
    room = max(_WIDTH - sum(widths) - 2 * len(widths), len(HEADER[0]))
    page_width = max(len(page) for page in (HEADER[0], *rows) if len(page) <= room)

    def lines(page: str, cells: Sequence[str]) -> list[str]:
        aligned = [cell.rjust(width) for cell, width in zip(cells[:-1], widths, strict=False)]
        rest = "  ".join(["", *aligned, cells[-1]])
        return (
            [page, " " * page_width + rest]
            if len(page) > page_width
            else [page.ljust(page_width) + rest]
        )

    yield from lines(HEADER[0], HEADER[1:])
    for name, overview in overviews.items():
        yield from lines(f"{name}.html", overview.cells) if overview else [unfinished_line(name)]


def unfinished_line(name: str) -> str:
    return f"{name}: not finished; the cause is above."


def index_of(out: Path) -> Path | None:
    """The path of the index page, or None if a study or a user's file has that name."""
    index = Workspace(out, "index")
    if index.store.exists() or index.report.is_dir():
        return None
    with suppress(FileNotFoundError), index.report.open("rb") as file:
        if f"<title>{_TITLE} · lmv</title>".encode() not in file.read(4000):
            return None
    return index.report


def write_index(out: Path) -> None:
    """List every study in this folder that has a page, whichever command ran it."""
    from lmv.pipeline.report.pages import filled

    with locked(out / WORK / ".index.lock", _LOCK_SECONDS):
        workspaces = map(Workspace.of_store, sorted(out.glob("*.zarr")))
        rows = [
            (workspace.name, quote(workspace.report.name), Overview.kept(workspace))
            for workspace in workspaces
            if workspace.report.exists()
        ]
        if rows and (path := index_of(out)):
            page = filled("index", name=_TITLE, header=HEADER, rows=rows, legend=LEGEND)
            write_whole(path, page.encode())
