"""What the Snakefile calls: which studies there are, and their data, store and report rules.

The rules run inside Snakemake, which spares them seconds of imports each. Only the step that needs
zarr or Matplotlib loads it.
"""

import atexit
import gc
import hashlib
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmv import __version__
from lmv.errors import InputError, plain_errors, within
from lmv.linalg.memory import default_to
from lmv.pipeline.data.packing import digest
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.journal import Journal
from lmv.pipeline.run.plan import Plan
from lmv.pipeline.run.versions import code_hash, libraries
from lmv.pipeline.run.workspace import STEPS, WORK, Workspace
from lmv.pipeline.store.swap import attributes, repair, replacing, require_replaceable
from lmv.pipeline.study.schema import NAMES
from lmv.pipeline.study.settings import Study
from lmv.pipeline.tables.form import require_size
from lmv.rules import MAPPING, TEXT
from lmv.specs import from_fields, keyword


@dataclass(frozen=True)
class Config:
    """config/config.yaml."""

    studies: list[str] = keyword(NAMES)
    out: str = keyword(TEXT, "results")
    cluster: dict[str, Any] = keyword(MAPPING, {})


def fingerprint(path: Path) -> str:
    """A hash of a study, the content of its files and the code. File dates are never trusted."""
    study, contents = Study.read(path), []
    for name in study.files():
        if not (file := path.parent / name).is_file():
            key = "data.file" if name == study.variants[0].file else "data.labelled.file"
            raise InputError(
                f"{path}: {key}: there is no file {file}. Give its path from the study's folder."
            )
        with within(f"{path}: data.file"):
            require_size(file.stat().st_size, file.name, unpacked=False)
        with file.open("rb") as stream:
            contents.append(hashlib.file_digest(stream, "sha256").digest())
    code = code_hash(left_out=()), __version__, libraries()
    # As text, since the order of a study's keys is the order of the store's dimensions.
    return digest(json.dumps(study.content), contents, code).hex()


class StudySteps:
    def __init__(self, path: Path, out: Path) -> None:
        self.path, self.workspace = path, Workspace(out, path.stem)
        # Hashed before it is read: a file that changes in between counts as changed next time.
        self.fingerprint = fingerprint(path)
        self.checked: Snapshot | None = None
        """What `Workflow.begin` has read, so that the data rule need not read it again."""

    def is_stored(self) -> bool:
        return attributes(self.workspace.store).get("fingerprint") == self.fingerprint

    def is_current(self) -> bool:
        kept, marker = attributes(self.workspace.store), self.workspace.marker("data")
        if kept.get("failed_settings") or kept.get("failed_follow_ups") or not marker.exists():
            return False
        # The snapshot must match too: it may be left from an unfinished run of another version.
        return self.is_stored() and marker.read_text() == self.fingerprint

    def take_data(self, log: str) -> None:
        with self._step(log) as workspace:
            snapshot, self.checked = self.checked or Snapshot.take(self.path), None
            workspace.plan.unlink(missing_ok=True)
            write_whole(workspace.snapshot, snapshot.packed())
            workspace.marker("data").write_text(self.fingerprint)

    def write_store(self, log: str) -> None:
        from lmv.pipeline.store.write import StoreWriter

        with self._step(log) as workspace:
            snapshot = Snapshot.unpacked(workspace.snapshot.read_bytes())
            plan = Plan.unpacked(workspace.plan.read_bytes())
            writer = StoreWriter(snapshot, plan, Journal(workspace.journal))
            with replacing(workspace) as path:
                writer.write(path, workspace.marker("data").read_text())
            workspace.marker("store").touch()

    def draw_report(self, log: str) -> None:
        from lmv.pipeline.report.page import render

        with self._step(log) as workspace:
            page = render(workspace.store).encode()
            # Snakemake owns the marker, a copy for `snakemake --report`, and deletes it on a rerun.
            for path in (workspace.report, workspace.marker("report")):
                write_whole(path, page, durable=True)

    @contextmanager
    def _step(self, log: str) -> Iterator[Workspace]:
        from snakemake.exceptions import WorkflowError

        start = time.monotonic()
        try:
            with plain_errors(), self.workspace.lock_step():
                yield self.workspace
                Path(log).write_text(f"Done in {time.monotonic() - start:.1f} s.\n")
        except SystemExit as stop:  # Snakemake would wait for ever for a rule's thread that exits
            raise WorkflowError(stop.code) from None


class Workflow:
    """The studies of one command, by their Snakemake wildcard."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        with within("config"):
            self.config = from_fields(Config, content)
            cluster = ClusterConfig.read(self.config.cluster, "cluster")
        out = Path(self.config.out)
        self.work = (out / WORK).as_posix()
        names: dict[str, Path] = {}
        for path in map(Path, self.config.studies):
            if other := names.get(path.stem.casefold()):
                raise InputError(
                    f"{other} and {path} would both write {path.stem}.zarr. Rename one of them."
                )
            names[path.stem.casefold()] = path
        studies = [StudySteps(path, out) for path in names.values()]
        self.studies = {study.workspace.folder.name: study for study in studies}
        self.markers = [str(study.workspace.marker(step)) for study in studies for step in STEPS]
        if cluster.worker_memory:
            default_to(cluster.worker_memory)

    def begin(self) -> None:
        """Lock each study, refuse bad input in any of them, and void the markers that are due."""
        locks = ExitStack()
        atexit.register(locks.close)
        for study in self.studies.values():
            locks.enter_context(study.workspace.lock_run())
            with study.workspace.lock_step():
                repair(study.workspace)
            require_replaceable(study.workspace.store)
            if not study.is_current():
                study.checked = Snapshot.take(study.path)
        for study in self.studies.values():
            # Every step after a voided one runs again too.
            if study.checked:
                study.workspace.marker("data").unlink(missing_ok=True)
            if not study.workspace.report.exists():
                study.workspace.marker("report").unlink(missing_ok=True)
            write_whole(study.workspace.cluster, json.dumps(self.config.cluster).encode())

    def finish(self) -> None:
        from lmv.pipeline.report.text import summary_lines
        from lmv.pipeline.store.read import Store

        for study in self.studies.values():
            if study.is_stored() and study.workspace.marker("report").exists():
                summary = summary_lines(Store(study.workspace.store), most=6, in_full=False)
                print("\n".join(["", *summary, *study.workspace.result_lines()]), flush=True)
            else:
                print(f"\n{study.workspace.name}: not finished; the cause is above.", flush=True)


def start(config: Mapping[str, Any], is_main_process: bool) -> Workflow:
    """An executor reads the Snakefile again in each job, where nothing may be locked or voided."""
    from lmv.pipeline.run.snakemake_log import quieten

    atexit.register(gc.freeze)  # or the exit spends a second collecting the libraries
    with plain_errors():
        run = Workflow(config)
        if is_main_process:
            run.begin()
            quieten([line for own in run.studies.values() for line in own.workspace.result_lines()])
    return run
