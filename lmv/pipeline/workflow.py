"""What the Snakefile calls: which studies there are, and which of their steps are due."""

import atexit
import gc
import hashlib
import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmv.errors import InputError, plain_errors, within
from lmv.linalg.memory import default_to
from lmv.pipeline.data.packing import digest
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.versions import code_hash, libraries
from lmv.pipeline.run.workspace import STEPS, WORK, Workspace
from lmv.pipeline.store.swap import attributes, repair, require_replaceable
from lmv.pipeline.study.schema import NAMES
from lmv.pipeline.study.settings import Study
from lmv.pipeline.tables.limits import require_file_size
from lmv.rules import MAPPING, TEXT
from lmv.specs import from_fields, keyword


@dataclass(frozen=True)
class Config:
    """config/config.yaml."""

    studies: list[str] = keyword(NAMES)
    out: str = keyword(TEXT, "results")
    cluster: dict[str, Any] = keyword(MAPPING, {})

    def __post_init__(self) -> None:
        ClusterConfig.read(self.cluster, "cluster")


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
            require_file_size(file)
        with file.open("rb") as stream:
            contents.append(hashlib.file_digest(stream, "sha256").digest())
    # As text, since the order of a study's keys is the order of the store's dimensions.
    return digest(json.dumps(study.content), contents, code_hash(False), libraries()).hex()


def is_current(workspace: Workspace, fingerprint: str) -> bool:
    kept, marker = attributes(workspace.store), workspace.marker("data")
    if kept.get("failed_settings") or kept.get("failed_follow_ups") or not marker.exists():
        return False
    # The snapshot must match too: it may be left from an unfinished run of another version.
    return kept.get("fingerprint") == marker.read_text() == fingerprint


class Run:
    """The studies of one command. Dictionaries are keyed by the Snakemake wildcard."""

    def __init__(self, config: Config) -> None:
        self.config = config
        out = Path(self.config.out)
        self.work = (out / WORK).as_posix()
        self.studies: dict[str, Path] = {}
        self.workspaces: dict[str, Workspace] = {}
        names: dict[str, Path] = {}
        for path in map(Path, self.config.studies):
            if other := names.get(path.stem.casefold()):
                raise InputError(
                    f"{other} and {path} would both write {path.stem}.zarr. Rename one of them."
                )
            names[path.stem.casefold()] = path
            workspace = Workspace(out, path.stem)
            self.studies[workspace.folder.name] = path
            self.workspaces[workspace.folder.name] = workspace
        # Hashed before it is read: a file that changes in between counts as changed next time.
        self.fingerprints = {key: fingerprint(path) for key, path in self.studies.items()}
        self.checked: dict[str, Snapshot] = {}
        """What `begin` has read, so that the data rule need not read it again."""
        if limit := ClusterConfig.read(config.cluster).worker_memory:
            default_to(limit)

    def markers(self) -> list[str]:
        return [str(own.marker(step)) for own in self.workspaces.values() for step in STEPS]

    def begin(self) -> None:
        """Lock each study, refuse bad input in any of them, and void the markers that are due."""
        locks = ExitStack()
        atexit.register(locks.close)
        for key, workspace in self.workspaces.items():
            locks.enter_context(workspace.lock_run())
            with workspace.lock_step():
                repair(workspace)
            require_replaceable(workspace.store)
            if not is_current(workspace, self.fingerprints[key]):
                self.checked[key] = Snapshot.take(self.studies[key])
        for key, workspace in self.workspaces.items():
            # Every step after a voided one runs again too.
            if key in self.checked:
                workspace.marker("data").unlink(missing_ok=True)
            if not workspace.report.exists():
                workspace.marker("report").unlink(missing_ok=True)
            cluster = json.dumps(self.config.cluster)
            write_whole(workspace.cluster, cluster.encode())

    def finish(self) -> None:
        from lmv.pipeline.report.text import closing_lines

        for key, workspace in self.workspaces.items():
            stored = attributes(workspace.store).get("fingerprint") == self.fingerprints[key]
            if stored and workspace.marker("report").exists():
                print("\n".join(["", *closing_lines(workspace)]), flush=True)
            else:
                print(f"\n{workspace.name}: not finished; the cause is above.", flush=True)


def start(config: Mapping[str, Any], is_main_process: bool) -> Run:
    """An executor reads the Snakefile again in each job, where nothing may be locked or voided."""
    from lmv.pipeline.chatter import quieten

    atexit.register(gc.freeze)  # or the exit spends a second collecting the libraries
    with plain_errors():
        with within("config"):
            settings = from_fields(Config, config)
        run = Run(settings)
        if is_main_process:
            run.begin()
            quieten([line for own in run.workspaces.values() for line in own.result_lines()])
    return run
