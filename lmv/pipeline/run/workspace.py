"""Where one study's results and working files are, and the locks that guard them."""

import json
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from filelock import Timeout

from lmv.errors import InputError
from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.locks import locked

WORK = ".lmv"
STEPS = ("data", "solve", "store", "report")
DELETED = "the results folder was deleted during the run. Repeat the command to start afresh."


class Workspace:
    def __init__(self, out: Path, name: str) -> None:
        self.out = out
        self.name = name
        self.store = out / f"{name}.zarr"
        self.report = out / f"{name}.html"
        self.tables = out / f"{name}.csv", out / f"{name}.tex"
        """Only a summary has these."""
        self.folder = out / WORK / quote(name, safe="")
        """Its name is a Snakemake wildcard, so it has no character with a meaning there."""
        self.journal = self.folder / "journal"
        self.snapshot = self.folder / "snapshot"
        self.job_logs = self.folder / "jobs"
        self._datasets = self.folder / "datasets.json"
        self.plan = self.folder / "plan"
        self.new_store = self.folder / "store.new"
        self.old_store = self.folder / "store.old"
        self.begun = self.folder / "begun"
        """Shows that the folder was not deleted: Snakemake would recreate that, but not this."""
        self.shown = self.folder / "shown.json"
        self.overview = self.folder / "overview.json"

    @classmethod
    def of_store(cls, store: Path) -> Self:
        return cls(store.parent, store.name.removesuffix(".zarr"))

    @classmethod
    def of_folder(cls, folder: Path) -> Self:
        return cls(folder.parent.parent, unquote(folder.name))

    def part(self, dataset: str) -> "Workspace":
        """The workspace of one data set. A study without `datasets` is its only part, named ""."""
        return Workspace(self.out / self.name, dataset) if dataset else self

    def note_datasets(self, names: list[str], due: list[str]) -> None:
        write_whole(self._datasets, json.dumps({name: name in due for name in names}).encode())

    def datasets(self, due: bool = False) -> list[str]:
        """The last run's data sets or, with `due`, only those that it had to compute."""
        noted = json.loads(self._datasets.read_bytes()) if self._datasets.exists() else {"": True}
        return [name for name, was_due in noted.items() if was_due or not due]

    def is_gone(self) -> bool:
        """Whether the files that the data rule wrote have been deleted."""
        return not self._datasets.exists()

    @contextmanager
    def intact(self) -> Iterator[None]:
        """If the folder has been deleted, report that in place of whatever error it caused."""
        try:
            if not self.is_gone():
                yield
        finally:
            if self.is_gone():
                raise InputError(f"{self.name}: {DELETED}") from None

    def result_lines(self) -> list[str]:
        return [f"  store:  {self.store.absolute()}", f"  report: {self.report.absolute()}"]

    def marker(self, step: str) -> Path:
        return self.folder / ("report.html" if step == "report" else f"{step}.done")

    def clear(self) -> None:
        """Delete the journal. The next run that has anything to do then starts afresh."""
        with self.lock_run(), self.lock_step():
            for part in map(self.part, self.datasets()):
                part.plan.unlink(missing_ok=True)
                if part.journal.exists():
                    shutil.rmtree(part.journal)

    def lock_run(self) -> AbstractContextManager[None]:
        """The lock that a run holds from its first step to its last."""
        return self._lock("run", 0)

    def lock_step(self) -> AbstractContextManager[None]:
        """The lock of the running step, which may outlive a killed run by a few seconds."""
        return self._lock("step", 20)

    @contextmanager
    def _lock(self, name: str, wait: float) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.folder / f"{name}.lock", wait))
            except Timeout:
                raise InputError(
                    f"{self.store} is busy: another run of this study is going on. Wait for it or "
                    "stop it. `lmv show` tells how far it has come."
                ) from None
            yield
