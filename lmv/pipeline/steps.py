"""One study file's rules, over each of its data sets.

The rules run inside Snakemake, which spares them seconds of imports each. zarr and Matplotlib are
loaded while the first solves run.
"""

import functools
import hashlib
import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from lmv import __version__
from lmv.errors import InputError, LimitError, plain_errors, within
from lmv.imports import frozen_imports
from lmv.pipeline.data import foreign
from lmv.pipeline.data.extract import MAX_DATA_BYTES
from lmv.pipeline.data.packing import digest
from lmv.pipeline.data.snapshot import Snapshot, planned_memory
from lmv.pipeline.report.overview import Overview, unfinished_line, write_index
from lmv.pipeline.report.shown import keep_lines
from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.journal import Journal
from lmv.pipeline.run.link import LINK, Request
from lmv.pipeline.run.plan import Plan
from lmv.pipeline.run.versions import code_hash, libraries
from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.store.protection import record, require_apart, require_only_lmv_files
from lmv.pipeline.store.swap import attributes, repair, replacing, require_replaceable
from lmv.pipeline.study.datasets import place, read_studies
from lmv.pipeline.study.settings import Study
from lmv.pipeline.tables.form import require_size


class DatasetSteps:
    """A data set, or a study that has no `datasets`: what makes one store with its page."""

    def __init__(
        self, path: Path, study: Study, workspace: Workspace, content: Callable[[str], bytes]
    ) -> None:
        self.study, self.workspace, contents = study, workspace, []
        self.files = [path, *(path.parent / name for name in study.files())]
        keys = dict.fromkeys(study.spec.imports, "imports") | {study.variants[0].file: "data.file"}
        for name in study.files():
            with within(keys.get(name, "data.labelled.file")):
                contents.append(content(name))
        code = code_hash(left_out=()), __version__, libraries()
        packages = foreign.versions(list(study.spec.competitors.values()))
        # As text, since the order of a study's keys is the order of the store's dimensions.
        self.fingerprint = digest(json.dumps(study.content), contents, code, packages).hex()
        """Taken before the files are read: one that changes in between counts as changed later."""

    def matches(self, fingerprint: str) -> bool:
        """One that ends in the memory that forced landmarks holds until there is more of it."""
        stored, _, memory = fingerprint.partition("+")
        return stored == self.fingerprint and float(memory or "inf") >= planned_memory()

    def is_stored(self) -> bool:
        """Whether the store is that of the last snapshot."""
        marker, stored = self.workspace.marker("data"), attributes(self.workspace.store)
        return marker.exists() and stored.get("fingerprint") == marker.read_text()

    def is_current(self) -> bool:
        kept = attributes(self.workspace.store)
        failed = kept.get("failed_settings") or kept.get("failed_follow_ups")
        return not failed and self.is_stored() and self.matches(kept["fingerprint"])

    def keep(self, snapshot: Snapshot) -> None:
        workspace = self.workspace
        memory = f"+{snapshot.memory:.0f}" if math.isfinite(snapshot.memory) else ""
        workspace.plan.unlink(missing_ok=True)
        write_whole(workspace.snapshot, snapshot.packed())
        workspace.marker("data").write_text(self.fingerprint + memory)

    def write_store(self) -> None:
        from lmv.pipeline.store.write import StoreWriter

        workspace = self.workspace
        snapshot = Snapshot.unpacked(workspace.snapshot.read_bytes())
        plan = Plan.unpacked(workspace.plan.read_bytes())
        workspace.marker("report").unlink(missing_ok=True)
        with snapshot.opened() as cases:
            writer = StoreWriter(snapshot, cases, plan, Journal(workspace.journal))
            if writer.selection.succeeded.any():  # or the driver has said why not
                with replacing(workspace) as path:
                    fingerprint = workspace.marker("data").read_text()
                    writer.write(path, fingerprint, record(self.files, workspace.store))

    def settings(self) -> int:
        """How many the last run had. `transform: auto` may make more than the file names."""
        return Study(Snapshot.unpacked(self.workspace.snapshot.read_bytes()).study).size

    def lacks_page(self) -> bool:
        return not (self.workspace.report.exists() and self.workspace.marker("report").exists())

    def draw_report(self) -> None:
        from lmv.pipeline.report.page import render

        with Snapshot.unpacked(self.workspace.snapshot.read_bytes()).opened():
            _write_page(self.workspace, render(self.workspace.store))


class StudySteps:
    def __init__(self, path: Path, out: Path) -> None:
        self.path, self.workspace = path, Workspace(out, path.stem)
        self.parts: dict[str, DatasetSteps] = {}
        content = functools.cache(lambda name: _content(path.parent / name))
        for name, study in read_studies(path).items():
            with within(place(path, name)):
                self.parts[name] = DatasetSteps(path, study, self.workspace.part(name), content)
        self.sums_up = "" not in self.parts
        fingerprints = [(name, part.fingerprint) for name, part in self.parts.items()]
        self.fingerprint = digest(fingerprints).hex()
        self._checked: dict[str, Snapshot] | None = None
        """The data sets that are due, so that the data rule need not read them again."""

    def claim(self, locks: ExitStack) -> None:
        parts = (part.workspace for part in self.parts.values() if self.sums_up)
        files = [file for part in self.parts.values() for file in part.files]
        for workspace in (self.workspace, *parts):
            require_apart(workspace, files)
            require_only_lmv_files(workspace, tables=self.sums_up and workspace is self.workspace)
            locks.enter_context(workspace.lock_run())
            with workspace.lock_step():
                repair(workspace)
            require_replaceable(workspace.store)

    def check(self) -> dict[str, Snapshot]:
        """Read what is due, and refuse all bad input in it."""
        self._checked, total = {}, 0
        for name, part in self.parts.items():
            if not part.is_current():
                self._checked[name] = snapshot = Snapshot.take(self.path, name, part.study)
                if (total := total + sum(map(len, snapshot.sources.values()))) > MAX_DATA_BYTES:
                    raise LimitError(
                        f"{self.path}: datasets: their cells take over {MAX_DATA_BYTES / 1e9:g} "
                        "GB, which is the limit of one run. Add them a few at a time."
                    )
        return self._checked

    def due_markers(self) -> Iterator[Path]:
        workspace = self.workspace
        if self._checked or not self._is_stored():
            yield workspace.marker("data")
        files = [workspace.report, workspace.overview, *workspace.tables * self.sums_up]
        lacks_page = any(part.lacks_page() for part in self.parts.values())
        if lacks_page or not all(map(Path.exists, files)):
            yield workspace.marker("report")

    def is_solved(self) -> bool:
        return all(self.workspace.marker(step).exists() for step in ("data", "solve"))

    def _is_stored(self) -> bool:
        if not self.sums_up:
            return self.parts[""].is_stored()
        marker, stored = self.workspace.marker("data"), attributes(self.workspace.store)
        return (
            marker.exists() and stored.get("fingerprint") == marker.read_text() == self.fingerprint
        )

    def take_data(self, log: str) -> None:
        with self._step(log, first=True) as workspace:
            checked = self.check() if self._checked is None else self._checked
            if not self.sums_up and not checked:  # Snakemake has its own reasons, and the marker
                checked = {"": Snapshot.take(self.path)}
            workspace.note_datasets(list(self.parts), list(checked))
            for name in list(checked):
                self.parts[name].keep(checked.pop(name))
            if self.sums_up:
                workspace.marker("data").write_text(self.fingerprint)

    def solve(self, log: str, cores: int, cluster: dict[str, Any]) -> None:
        with _as_a_rule():
            folder = self.workspace.folder.absolute()
            LINK.solve(Request(folder, Path(log).absolute(), cores, cluster), _import_later_steps)

    def write_store(self, log: str) -> None:
        from lmv.pipeline.store.summary import write_summary

        with self._step(log) as workspace:
            for name in workspace.datasets(due=True):
                self.parts[name].write_store()
            if self.sums_up:
                stores = {
                    name: part.workspace.store if part.is_stored() else None
                    for name, part in self.parts.items()
                }
                with replacing(workspace) as path:
                    write_summary(path, workspace.out, stores, workspace.marker("data").read_text())
            workspace.marker("store").touch()

    def draw_report(self, log: str) -> None:
        from lmv.pipeline.report.overview_cells import overview_of
        from lmv.pipeline.report.summary_page import publish

        with self._step(log) as workspace:
            for part in self.parts.values():
                if part.lacks_page() and part.is_stored():
                    part.draw_report()
            if self.sums_up:
                _write_page(workspace, publish(workspace))
            keep_lines(workspace)
            lost = sum(part.settings() for part in self.parts.values() if not part.is_stored())
            overview_of(workspace.store, lost).keep(workspace)
            write_index(workspace.out)

    def closing_lines(self) -> list[str]:
        from lmv.pipeline.report.text import store_lines

        workspace = self.workspace
        if not self._is_finished():
            return [unfinished_line(workspace.name)]
        return [*store_lines(workspace.store, in_full=False), *workspace.result_lines()]

    def overview(self) -> Overview | None:
        return Overview.kept(self.workspace) if self._is_finished() else None

    def _is_finished(self) -> bool:
        return self._is_stored() and self.workspace.marker("report").exists()

    @contextmanager
    def _step(self, log: str, first: bool = False) -> Iterator[Workspace]:
        start, intact = time.monotonic(), nullcontext() if first else self.workspace.intact()
        with _as_a_rule(), intact, self.workspace.lock_step():
            yield self.workspace
            Path(log).write_text(f"Done in {time.monotonic() - start:.1f} s.\n")


@functools.cache
def _import_later_steps() -> None:
    with frozen_imports():
        import lmv.pipeline.report.page
        import lmv.pipeline.store.write  # noqa: F401


@contextmanager
def _as_a_rule() -> Iterator[None]:
    from snakemake.exceptions import WorkflowError

    try:
        with plain_errors():
            yield
    except SystemExit as stop:  # Snakemake would wait for ever for a rule's thread that exits
        raise WorkflowError(stop.code) from None


def _content(file: Path) -> bytes:
    """File dates are never trusted."""
    if not file.is_file():
        raise InputError(f"there is no file {file}. Give its path from the study's folder.")
    require_size(file.stat().st_size, file.name, unpacked=False)
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _write_page(workspace: Workspace, page: str) -> None:
    # Snakemake owns the marker, a copy for `snakemake --report`, and deletes it on a rerun.
    for path in (workspace.report, workspace.marker("report")):
        write_whole(path, page.encode(), durable=True)
