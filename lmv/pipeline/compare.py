"""`lmv compare`: the summary of studies that ran apart."""

from pathlib import Path

from lmv.errors import InputError, LimitError
from lmv.pipeline.report.summary_page import publish
from lmv.pipeline.report.text import store_lines
from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.store.protection import require_free, require_only_lmv_files
from lmv.pipeline.store.summary import parts_of, write_summary
from lmv.pipeline.store.swap import attributes, is_summary, replacing, require_replaceable
from lmv.pipeline.study.datasets import MAX_DATASETS

_MOST_STORES = 4 * MAX_DATASETS


def compare_stores(given: list[Path], output: Path) -> list[str]:
    """Summarise these stores. A summary among them stands for its data sets."""
    if output.name in ("", ".."):
        raise InputError(f"-o {output} names no file. Give a name, such as results/both.")
    workspace = Workspace.of_store(output)
    paths = [
        part for path in given for part in (parts_of(path).values() if is_summary(path) else [path])
    ]
    if len(paths) > _MOST_STORES:
        raise LimitError(f"These are {len(paths):,} stores, and the limit is {_MOST_STORES:,}.")
    if attributes(workspace.store).get("fingerprint"):
        raise InputError(f"{workspace.store} is a study's own store. Give -o another name.")
    require_replaceable(workspace.store)
    require_only_lmv_files(workspace, tables=True)
    require_free(workspace.tables[0], workspace.store)
    with workspace.lock_run():
        with replacing(workspace) as path:
            write_summary(path, workspace.out, _named(paths))
        write_whole(workspace.report, publish(workspace).encode())
    return [*store_lines(workspace.store), *workspace.result_lines()]


def _named(paths: list[Path]) -> dict[str, Path]:
    """Name each store, with as many of its folders as tell it from the others."""
    places = {
        (*path.parent.parts, path.name.removesuffix(".zarr")): path
        for path in map(Path.resolve, paths)
    }
    named = {}
    for parts, path in places.items():
        others = [other for other in places if other != parts and other[-1] == parts[-1]]
        length = 1
        while any(other[-length:] == parts[-length:] for other in others):
            length += 1
        named["/".join(parts[-length:])] = path
    return named
