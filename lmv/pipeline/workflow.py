"""What the Snakefile calls: which studies there are, and which of their steps are due."""

import atexit
import gc
import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lmv.errors import InputError, plain_errors, within
from lmv.linalg.memory import default_to
from lmv.pipeline.report.overview import closing_table, index_of, write_index
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.link import LINK
from lmv.pipeline.run.workspace import STEPS, WORK, Workspace
from lmv.pipeline.steps import StudySteps
from lmv.pipeline.study.schema import NAMES
from lmv.rules import MAPPING, TEXT
from lmv.specs import from_fields, keyword


@dataclass(frozen=True)
class Config:
    """The keys of config/config.yaml."""

    studies: list[str] = keyword(NAMES)
    out: str = keyword(TEXT, "results")
    cluster: dict[str, Any] = keyword(MAPPING, {})


class Workflow:
    """The studies of one command, by their Snakemake wildcard."""

    def __init__(self, content: Mapping[str, Any], prefixed: Callable[[str], str] = str) -> None:
        """`prefixed` gives what Snakemake makes of a rule's path, which a module may move."""
        with within("config"):
            self.config = from_fields(Config, content)
            cluster = ClusterConfig.read(self.config.cluster, "cluster")
        if cluster.worker_memory:
            default_to(cluster.worker_memory)
        self.work = Path(self.config.out, WORK).as_posix()
        self.out = Path(prefixed(self.work)).parent
        names = dict[str, Path]()
        for path in map(Path, self.config.studies):
            if other := names.get(path.stem.casefold()):
                raise InputError(
                    f"{other} and {path} would both write {path.stem}.zarr. Rename one of them."
                )
            names[path.stem.casefold()] = path
        studies = [StudySteps(path, self.out) for path in names.values()]
        self.studies = {study.workspace.folder.name: study for study in studies}
        self.markers = [
            str(Workspace(Path(self.config.out), study.workspace.name).marker(step))
            for study in studies
            for step in STEPS
        ]
        self._due_in_dry_run: set[Path] = set()
        self._unsolved: set[str] = set()

    def begin(self) -> None:
        """Lock each study, refuse bad input in any, and delete the markers of the due steps."""
        locks = ExitStack()
        atexit.register(locks.close)
        for study in self.studies.values():
            study.claim(locks)
            study.check()
        for study in self.studies.values():
            for marker in study.due_markers():  # every later step runs again too
                marker.unlink(missing_ok=True)
            study.workspace.begun.touch()
        index = index_of(self.out)
        if index and not index.exists():  # Perhaps no rule is due that would write it.
            write_index(self.out)
        due = (name for name, steps in self.studies.items() if not steps.is_solved())
        self._unsolved = set(due)
        if not self._unsolved:
            LINK.close()

    def solve(self, study: str, log: str, cores: int) -> None:
        """The cluster is no parameter of the rule, so that changing it reruns nothing."""
        try:
            self.studies[study].solve(log, cores, self.config.cluster)
        finally:
            self._unsolved.discard(study)
            if not self._unsolved:
                LINK.release()

    def foresee(self) -> None:
        """Find the due steps without changing anything. A dry run calls this, and not `begin`."""
        for study in self.studies.values():
            study.check()
            self._due_in_dry_run |= set(study.due_markers())

    def version(self, study: str, step: str) -> str:
        """A rule's parameter. In a dry run, a change of it stands for the deleted marker."""
        steps = self.studies[study]
        due = steps.workspace.marker(step) in self._due_in_dry_run
        return "due" if due else steps.fingerprint

    def finish(self) -> None:
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):  # Snakemake's rate limit would delay the exit
                thread.cancel()
        print("\n".join(["", *self.closing_lines()]), flush=True)

    def closing_lines(self, idle: bool = False) -> list[str]:
        """Several studies end in one table, and a single one in its answer."""
        studies = self.studies.values()
        first, *others = studies
        if others:
            return closing_table(
                self.out, {steps.workspace.name: steps.overview() for steps in studies}
            )
        return first.workspace.result_lines() if idle else first.closing_lines()


def start(config: Mapping[str, Any], workflow: Any) -> Workflow:
    """Set up the run. An executor rereads the Snakefile in each job, which must alter nothing."""
    from lmv.pipeline.run.snakemake_log import quieten

    atexit.register(gc.freeze)  # or the exit spends a second collecting the libraries
    logging.raiseExceptions = False  # a full disk is reported once, by the step that meets it
    with plain_errors():
        run = Workflow(config, workflow.modifier.path_modifier.replace_prefix)
        if workflow.is_main_process:
            if workflow.output_settings.dryrun:
                run.foresee()
            else:
                run.begin()
            first = next(iter(run.studies.values()))
            quieten(partial(run.closing_lines, idle=True), first.workspace.begun)
    return run
