"""A summary's table as CSV and as LaTeX."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lmv.errors import InputError
from lmv.pipeline.report.csv_files import write_csv
from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.workspace import Workspace

if TYPE_CHECKING:
    from lmv.pipeline.report.comparison import Comparison

_TEX_OPENING = "% Written by lmv, which replaces this file. It needs \\usepackage{booktabs}."
_OWN = {
    ".csv": rb"dataset,.*metric,labels,seeds,lmv,",
    ".tex": re.escape(_TEX_OPENING.encode()),
    ".html": rb"(?s).*lmv</title>",
}
_SIGNS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
_ESCAPES = {ord(sign): f"\\text{name}{{}}" for sign, name in (_SIGNS | {"|": "bar"}).items()}
_ESCAPES |= {ord(sign): f"\\{sign}" for sign in "&%$#_{}"} | dict.fromkeys(range(32), " ")
_ESCAPES |= {ord(sign): f"{{{sign}}}" for sign in "[*"}  # either would join the \\ before it


def require_own_files(workspace: Workspace) -> None:
    """A summary's name may be that of the user's data or manuscript."""
    for path in filter(lambda own: own.exists(), (*workspace.tables, workspace.report)):
        with path.open("rb") as file:
            if not re.match(_OWN[path.suffix], file.read(4000)):
                raise InputError(
                    f"{path} is in the way, and lmv did not write it. Move it, or use another name."
                )


def write_tables(workspace: Workspace, comparison: "Comparison") -> None:
    csv, tex = workspace.tables
    write_csv(csv, _columns(comparison))
    write_whole(tex, "\n".join([*_latex(comparison), ""]).encode())


def _columns(comparison: "Comparison") -> dict[str, Any]:
    names = ["dataset", *comparison.keys, "metric", "labels", "seeds"]
    for name in (method + end for method in comparison.methods for end in ("", "_sd")):
        while name in names:
            name += " (method)"
        names.append(name)
    rows = [
        [
            comparison.datasets[row],
            *block.place.values(),
            comparison.metrics[row],
            comparison.roles[row],
            int(np.isfinite(block.values[at, 0]).sum()),
            *np.column_stack([block.centres[at], block.deviations[at]]).ravel().tolist(),
        ]
        for block in comparison.blocks
        for at, row in enumerate(block.rows)
    ]
    return dict(zip(names, np.array(rows, object).reshape(-1, len(names)).T, strict=True))


def _latex(comparison: "Comparison") -> Iterator[str]:
    def line(name: str, cells: Any) -> str:
        return " & ".join([name.translate(_ESCAPES), *cells]) + r" \\"

    methods = comparison.methods
    yield _TEX_OPENING
    yield f"% The {', '.join(comparison.measures)}: mean and standard deviation over the seeds."
    yield rf"\begin{{tabular}}{{l{'r' * len(methods)}}}"
    yield r"\toprule"
    yield line("data set", (name.translate(_ESCAPES) for name in methods))
    for block in comparison.blocks:
        yield r"\midrule"
        if block.name:
            name = block.name.translate(_ESCAPES)
            yield rf"\multicolumn{{{len(methods) + 1}}}{{l}}{{\emph{{{name}}}}} \\"
        for at, row in enumerate(block.rows):
            cells = (_maths(block.cell(at, i), block.best[at, i]) for i in range(len(methods)))
            yield line(comparison.title(row), cells)
        yield line("mean rank", (f"{own:.2f}" if own == own else "--" for own in block.ranks))
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _maths(cell: str, best: bool) -> str:
    if cell == "–":
        return "--"
    cell = re.sub(r"e\+?(-?)0*(\d+)", r"{\\cdot}10^{\1\2}", cell).replace("±", r"\pm")
    cell = cell.replace("inf", r"\infty")
    return rf"$\mathbf{{{cell}}}$" if best else f"${cell}$"
