"""Running what the journals lack: blocks of starts, then settings, then what follows them up."""

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lmv.arrays import Indices
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.cluster.dispatch import Dispatcher
from lmv.pipeline.run.cluster.work import Work
from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.jobs import Job
from lmv.pipeline.run.journal import KEYS, AnyArray, Journal, append
from lmv.pipeline.run.plan import Plan, derived, run_order
from lmv.pipeline.run.selection import Selection
from lmv.pipeline.run.workspace import Workspace
from lmv.solution import START_BLOCK, Starts

_PIECES_A_WORKER = 4
_STAGES = ("blocks of starts", "settings", "checks, calibrations and baselines")


def due_sweeps(workspace: Workspace) -> dict[str, "Sweep"]:
    """A sweep for each data set that the data rule has kept. Its plan is left for the store."""
    sweeps = {}
    for name in workspace.datasets(due=True):
        part = workspace.part(name)
        sweeps[name] = Sweep(Snapshot.unpacked(part.snapshot.read_bytes()), part.journal, name)
        gc.collect()  # the cases that made its plan hold its table, in cycles
        write_whole(part.plan, sweeps[name].plan.packed())
    return sweeps


def run_together(sweeps: Sequence["Sweep"], dispatcher: Dispatcher) -> None:
    """Each stage of all data sets at once, so that none has to fill the cluster alone."""

    def capacity() -> float:
        return dispatcher.capacity() / len(sweeps)

    for title, *parts in zip(_STAGES, *(sweep.stages(capacity) for sweep in sweeps), strict=True):
        if parts := [part for part in parts if len(part.runs)]:
            dispatcher.run(title, Work.joined(parts))


class Sweep:
    """The work on one data set. It keeps no cells, so the driver's memory stays small."""

    selection: Selection

    def __init__(self, snapshot: Snapshot, folder: Path, dataset: str = "") -> None:
        with snapshot.opened() as cases:
            self.study = cases.study
            self.plan = Plan.of(cases, snapshot.memory)
            self._order, self._paths = run_order(cases)
        self.folder = folder
        self.dataset = dataset
        self.journal = Journal(folder)
        self.need = snapshot.need

    def stages(self, capacity: Callable[[], float]) -> Iterator[Work]:
        """Each must have landed before the next is asked for."""
        missing = ~self.journal.done(self.plan.keys["key"][self._order])
        pending = self._order[missing]
        yield self._spread_starts(pending, capacity)
        self.journal = Journal(self.folder, self.journal)
        keys = self.plan.keys[pending]
        numbers = pending.tolist()
        folds = self.plan.folds.tolist()
        begun = np.isin(keys["search"], self.journal.entries["search"]).tolist()

        def solve(place: int) -> Job:
            number = numbers[place]
            earlier = self._earlier(number) if begun[place] else {}
            return Job("solve", number, {"folds": folds[number], **earlier}, self.dataset)

        yield self._work(keys, solve, self._paths[missing])
        self.journal = Journal(self.folder, self.journal)
        self.selection = Selection(self.study, self.plan, self.journal)
        yield self._follow_up()

    def _spread_starts(self, pending: Indices, capacity: Callable[[], float]) -> Work:
        """With too few settings to fill the workers, their blocks of starts are shared out."""
        many = (self.plan.keys["stop"][pending] > START_BLOCK).any()
        pieces = math.ceil(_PIECES_A_WORKER * capacity() / len(pending)) if many else 1
        keys, jobs = [], []
        for number in pending.tolist() if pieces > 1 else []:
            _, search, *origin, _, stop = self.plan.keys[number].tolist()
            first = self._known_starts(number)[1]
            step = START_BLOCK * math.ceil((stop - first) / START_BLOCK / pieces)
            for low in range(first, stop, step) if stop - first > START_BLOCK else []:
                high = min(low + step, stop)
                keys.append((derived(search, low, high), search, *origin, low, high))
                jobs.append(Job("search", number, {"starts": range(low, high)}, self.dataset))
        return self._work(np.array(keys, KEYS), jobs.__getitem__)

    def _known_starts(self, number: int) -> tuple[list[tuple[int, slice]], int]:
        """Parts of entries that hold the setting's first starts, and how many they make."""
        key = self.plan.keys[number]
        entries = self.journal.entries
        matching = self.journal.with_search(key["search"])
        parts = []
        reached = 0
        for entry in matching[np.argsort(entries["first"][matching])].tolist():
            first = int(entries["first"][entry])
            stop = int(min(entries["stop"][entry], key["stop"]))
            if first <= reached < stop:
                parts.append((entry, slice(reached - first, stop - first)))
                reached = stop
        return parts, reached

    def _earlier(self, number: int) -> dict[str, Any]:
        """What the journal has of a solve with another number of starts."""
        arguments, earlier = {}, []
        for entry, part in self._known_starts(number)[0]:
            record = self.journal.record(entry)
            earlier.append(Starts(**record["starts"])[part])
            # Validation takes one block of starts, so further blocks leave it as it was.
            counts = self.journal.entries["stop"][entry], self.plan.keys["stop"][number]
            if "held" in record and min(counts) >= START_BLOCK:
                arguments["held"] = record["held"]
        return arguments | ({"earlier": Starts.join(earlier)} if earlier else {})

    def _follow_up(self) -> Work:
        """The checks that solves left undone, the winners' assessments, and the baselines."""
        selection, order = self.selection, self._order
        due: dict[bytes, tuple[str, int, dict[str, Any]]] = {}
        for kind, keys in selection.follow_ups.items():
            lacking = (keys != b"") & ~self.journal.done(keys)
            for number in order[lacking[order]].tolist():
                due.setdefault(keys[number], (kind, number, {}))
        for name, keys in selection.baselines.items():
            for at, setting in np.argwhere((keys != b"") & ~self.journal.done(keys)).tolist():
                which = {"name": name, "setting": setting}
                due.setdefault(keys[at, setting], ("baseline", int(selection.winners[at]), which))
        table, listed = np.zeros(len(due), KEYS), list(due.values())
        table["key"] = list(due)

        def job(place: int) -> Job:
            kind, number, arguments = listed[place]
            if kind == "assessment":
                record = self.journal.record(selection.entries[number])
                arguments = {"solved": {key: record[key] for key in ("function", "probe", "held")}}
            folds = {} if kind == "check" else {"folds": int(self.plan.folds[number])}
            return Job(kind, number, folds | arguments, self.dataset)

        return self._work(table, job)

    def _work(
        self, keys: AnyArray, job: Callable[[int], Job], paths: Indices | None = None
    ) -> Work:
        runs = np.arange(len(keys)) if paths is None else paths
        return Work(runs, job, lambda part, done: append(self.folder, keys[part], done))
