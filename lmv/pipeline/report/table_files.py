"""A summary's table as CSV and as LaTeX."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lmv.pipeline.report.csv_files import write_csv
from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.store.protection import TEX_OPENING

if TYPE_CHECKING:
    from lmv.pipeline.report.comparison import Comparison, Standings

_SIGNS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
_ESCAPES = {ord(sign): f"\\text{name}{{}}" for sign, name in (_SIGNS | {"|": "bar"}).items()}
_ESCAPES |= {ord(sign): f"\\{sign}" for sign in "&%$#_{}"} | dict.fromkeys(range(32), " ")
_ESCAPES |= {ord(sign): f"{{{sign}}}" for sign in "[*"}  # either would join the \\ before it


def write_tables(workspace: Workspace, comparison: "Comparison") -> None:
    csv, tex = workspace.tables
    write_csv(csv, _columns(comparison))
    write_whole(tex, "\n".join([*_latex(comparison), ""]).encode())


def _columns(comparison: "Comparison") -> dict[str, Any]:
    names = ["dataset", *comparison.keys, "metric", "labels", "seeds"]
    errors = [method + end for method in comparison.methods for end in ("", "_sd")]
    for name in (*errors, *(f"{method}_failed" for method in comparison.methods)):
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
            *block.failed[at].tolist(),
        ]
        for block in comparison.blocks
        for at, row in enumerate(block.rows)
    ]
    return dict(zip(names, np.array(rows, object).reshape(-1, len(names)).T, strict=True))


def _latex(comparison: "Comparison") -> Iterator[str]:
    def line(name: str, cells: Any) -> str:
        return " & ".join([name.translate(_ESCAPES), *cells]) + r" \\"

    methods = comparison.methods
    yield TEX_OPENING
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
            cells = (_cell(block, at, method) for method in range(len(methods)))
            yield line(comparison.title(row), cells)
        ranks = ("--" if np.isnan(rank) else f"{rank:.2f}" for rank in block.ranks)
        yield line("mean rank", ranks)
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _cell(block: "Standings", row: int, method: int) -> str:
    remark = block.remark(row, method)
    return _maths(block.cell(row, method), block.best[row, method]) + f" ({remark})" * bool(remark)


def _maths(cell: str, best: bool) -> str:
    if cell == "–":
        return "--"
    cell = re.sub(r"e\+?(-?)0*(\d+)", r"{\\cdot}10^{\1\2}", cell).replace("±", r"\pm")
    cell = cell.replace("inf", r"\infty")
    return rf"$\mathbf{{{cell}}}$" if best else f"${cell}$"
