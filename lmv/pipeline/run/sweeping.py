"""Running what the journal lacks: blocks of starts, then settings, then what follows them up."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lmv.arrays import Indices
from lmv.pipeline.data.cases import Cases
from lmv.pipeline.run.cluster.dispatch import Dispatcher, Work
from lmv.pipeline.run.jobs import Job
from lmv.pipeline.run.journal import KEYS, AnyArray, Journal, append
from lmv.pipeline.run.plan import Plan, derived, run_order
from lmv.pipeline.run.selection import Selection
from lmv.solution import BLOCK, Starts

_PIECES_A_WORKER = 4


class Sweep:
    def __init__(self, cases: Cases, plan: Plan, folder: Path, dispatcher: Dispatcher) -> None:
        self.cases, self.plan, self.folder, self.dispatcher = cases, plan, folder, dispatcher
        self.journal = Journal(folder)

    def run(self) -> Selection:
        order, paths = run_order(self.cases)
        missing = ~self.journal.done(self.plan.keys["key"][order])
        pending = order[missing]
        self._spread_starts(pending)
        self._dispatch(
            "settings", self.plan.keys[pending], lambda i: self._solve(pending[i]), paths[missing]
        )
        selection = Selection(self.cases.study, self.plan, self.journal)
        self._follow_up(selection, order)
        return selection

    def _spread_starts(self, pending: Indices) -> None:
        """With too few settings to fill the workers, their blocks of starts are shared out."""
        if not (self.plan.keys["stop"][pending] > BLOCK).any():
            return
        pieces = math.ceil(_PIECES_A_WORKER * self.dispatcher.capacity() / len(pending))
        keys, jobs = [], []
        for number in pending.tolist() if pieces > 1 else []:
            _, search, *origin, _, stop = self.plan.keys[number].tolist()
            first = self._known_starts(number)[1]
            step = BLOCK * math.ceil((stop - first) / BLOCK / pieces)
            for low in range(first, stop, step) if stop - first > BLOCK else []:
                high = min(low + step, stop)
                keys.append((derived(search, low, high), search, *origin, low, high))
                jobs.append(Job("search", number, {"starts": range(low, high)}))
        self._dispatch("blocks of starts", np.array(keys, KEYS), jobs.__getitem__)

    def _known_starts(self, number: int) -> tuple[list[tuple[int, slice]], int]:
        """Parts of entries that hold the setting's first starts, and how many they make."""
        key, entries = self.plan.keys[number], self.journal.entries
        found = self.journal.with_search(key["search"])
        parts, reached = [], 0
        for entry in found[np.argsort(entries["first"][found])].tolist():
            first = int(entries["first"][entry])
            stop = int(min(entries["stop"][entry], key["stop"]))
            if first <= reached < stop:
                parts.append((entry, slice(reached - first, stop - first)))
                reached = stop
        return parts, reached

    def _solve(self, number: int) -> Job:
        arguments: dict[str, Any] = {"folds": int(self.plan.folds[number])}
        earlier = []
        for entry, part in self._known_starts(number)[0]:
            record = self.journal.record(entry)
            earlier.append(Starts(**record["starts"])[part])
            # Validation takes one block of starts, so further blocks leave it as it was.
            counts = self.journal.entries["stop"][entry], self.plan.keys["stop"][number]
            if "held" in record and min(counts) >= BLOCK:
                arguments["held"] = record["held"]
        if earlier:
            arguments["earlier"] = Starts.join(earlier)
        return Job("solve", int(number), arguments)

    def _follow_up(self, selection: Selection, order: Indices) -> None:
        """The checks that solves left undone, the winners' assessments, and the baselines."""
        due: dict[bytes, tuple[str, int]] = {}
        for name, keys in selection.follow_ups.items():
            lacking = (keys != b"") & ~self.journal.done(keys)
            for number in order[lacking[order]].tolist():
                due.setdefault(keys[number], (name, number))
        table, listed = np.zeros(len(due), KEYS), list(due.values())
        table["key"] = list(due)

        def job(place: int) -> Job:
            name, number = listed[place]
            folds = {"folds": int(self.plan.folds[number])}
            if name == "assessment":
                record = self.journal.record(selection.entries[number])
                return Job(name, number, folds | {key: record[key] for key in ("arrays", "held")})
            if name == "check":
                return Job(name, number, {})
            return Job("baseline", number, folds | {"name": name})

        self._dispatch("checks, calibrations and baselines", table, job)

    def _dispatch(
        self, title: str, keys: AnyArray, job: Callable[[int], Job], paths: Indices | None = None
    ) -> None:
        if len(keys):
            runs = np.arange(len(keys)) if paths is None else paths
            work = Work(title, runs, job, lambda part, done: append(self.folder, keys[part], done))
            self.dispatcher.run(work)
            self.journal = Journal(self.folder, self.journal)
