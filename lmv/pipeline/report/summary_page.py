"""A summary's page, with its table's files."""

from pathlib import PurePath
from urllib.parse import quote

from lmv.pipeline.report import summary_figures
from lmv.pipeline.report.comparison import LEVEL, Comparison
from lmv.pipeline.report.pages import drawn, filled
from lmv.pipeline.report.table_files import write_tables
from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.store.summary import read_summary

_MOST_BLOCKS = 12


def publish(workspace: Workspace) -> str:
    """Write the table's files, and return the page."""
    comparison = Comparison(read_summary(workspace.store))
    write_tables(workspace, comparison)
    sections = {
        "curves": [summary_figures.learning_curves(comparison)],
        "ranks": [summary_figures.ranks(comparison)],
        "leads": [summary_figures.leads(comparison)],
    }
    pages = (PurePath(store).with_suffix(".html") if store else "" for store in comparison.stores)
    return filled(
        "summary",
        name=workspace.name,
        comparison=comparison,
        blocks=comparison.blocks[:_MOST_BLOCKS],
        figures=drawn(sections),
        pages=[quote(str(page)) for page in pages],
        tables=[quote(path.name) for path in workspace.tables],
        level=f"{LEVEL:.0%}",
    )
