"""The files that no command may replace with its output: studies, their data, and stores."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from lmv.errors import InputError
from lmv.inputs.spelling import fold
from lmv.pipeline.run.workspace import WORK, Workspace
from lmv.pipeline.store.swap import attributes, is_summary
from lmv.pipeline.study.datasets import read_studies
from lmv.pipeline.tables import Format, read_table

TEX_OPENING = "% Written by lmv, which replaces this file. It needs \\usepackage{booktabs}."
_NEVER_WRITTEN = {".yaml", ".yml", ".py", ".html", ".npz", ".mat", ".parquet", ".pq", ".dta"}
_NEVER_WRITTEN |= {".xls", ".xlsx", ".xlsm", ".arff", ".gz"}
_OPENINGS = {
    ".csv": rb"dataset,.*metric,labels,seeds,lmv,",
    ".tex": re.escape(TEX_OPENING.encode()),
    ".html": rb"(?s).*lmv</title>",
}


def record(files: Iterable[Path], store: Path) -> str:
    """For a store's attribute `files`. Its paths are relative, so that a project can move."""
    folder = store.parent.resolve()
    return json.dumps([os.path.relpath(file.resolve(), folder) for file in files])


def require_outside_stores(output: Path) -> None:
    for folder in output.resolve().parents:
        if folder.name == WORK or "format_version" in attributes(folder):
            raise InputError(f"{output} lies within {folder}, which is lmv's. Write elsewhere.")


def require_free(output: Path, store: Path, given: Iterable[Path] = ()) -> None:
    """Refuse to write into a store, or over a file that this command or any study there reads."""
    require_outside_stores(output)
    if not output.is_file():
        return
    if output.suffix.lower() in _NEVER_WRITTEN:
        raise InputError(
            f"{output} exists, and is of a type that this command never writes. Give another name."
        )
    for file in given:
        if file.exists() and output.samefile(file):
            raise InputError(f"{output} is read by this command. Give another name.")
    for other, file in chain(_recorded_near(store), _listed_near(output, store)):
        if file.exists() and output.samefile(file):
            raise InputError(f"{output} belongs to the study {other}. Give another name.")


def _listed_near(output: Path, store: Path) -> Iterator[tuple[Path, Path]]:
    """The files of the studies that lie where the user works, whether they have run or not."""
    folders = {output.resolve().parent, Path.cwd(), *store.resolve().parents[:2]}
    for path in (path for folder in folders for path in folder.glob("*.y*ml")):
        with suppress(InputError, OSError):
            for study in read_studies(path).values():
                yield from ((path, path.parent / name) for name in study.files())


def _recorded_near(store: Path) -> Iterator[tuple[Path, Path]]:
    """The files of this store, and of the others in its results folder."""
    store = store.resolve()
    stores = [store, *store.parent.glob("*.zarr"), *store.parent.glob("*/*.zarr")]
    if store.parent.with_name(f"{store.parent.name}.zarr").is_dir():  # it is one data set of many
        stores += store.parents[1].glob("*.zarr")
    for other in stores:
        for name in json.loads(attributes(other).get("files", "[]")):
            yield other, other.parent / name


def require_no_summary(output: Path) -> None:
    if output.suffix in _OPENINGS and is_summary(summary := output.with_suffix(".zarr")):
        raise InputError(f"{output} belongs to the summary {summary}. Give another name.")


def require_only_lmv_files(workspace: Workspace, tables: bool) -> None:
    """A study's or a summary's name may be that of the user's data or manuscript."""
    require_outside_stores(workspace.report)
    for path in filter(Path.exists, (*workspace.tables * tables, workspace.report)):
        with path.open("rb") as file:
            opening = file.read(4000)
        if opening and not re.match(_OPENINGS[path.suffix], opening):
            raise InputError(
                f"{path} is in the way, and lmv did not write it. Move it, or use another name."
            )


def require_apart(workspace: Workspace, files: Iterable[Path]) -> None:
    """Refuse a study whose own files its results would replace."""
    results = [workspace.store, workspace.folder, workspace.report]
    for file in files:
        for result in filter(file.resolve().is_relative_to, map(Path.resolve, results)):
            raise InputError(f"{file} would be lost when the run replaces {result}. Move it.")


def require_no_data(output: Path, form: Format, inputs: list[str], targets: list[str]) -> None:
    """Refuse to write over a table with an input and a target, which no output has together.

    That knows the data under any name, and also for a store that was moved or records no files.
    """
    names = set[str]()
    with suppress(InputError):
        names = set(map(fold, read_table(output, form, [*inputs, *targets]).columns))
    if {"row", "target"} <= names:  # as suggestions have
        names -= {"row", "target"}
    if names & set(map(fold, inputs)) and names & set(map(fold, targets)):
        raise InputError(f"{output} holds the study's inputs and labels. Give another name.")
