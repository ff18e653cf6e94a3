"""Noticing a job that ends before any of its workers has connected, and what it said."""

import getpass
import re
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

_LISTINGS = {
    "slurm": ["squeue", "--noheader", "--all", "--states=all", "--format=%i %T %r", "-u"],
    "pbs": ["qstat", "-u"],
    "sge": ["qstat", "-u"],
    "lsf": ["bjobs", "-a", "-u"],
}
_ENDED = {
    "slurm": r"\S+ (BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|TIMEOUT)",
    "pbs": r".* [CF] +\S+$",
    "sge": r".* Eqw ",
    "lsf": r"\S+ +\S+ +(DONE|EXIT) ",
}
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 60.0  # between two listings, which burden the queue
_TAIL_BYTES = 1500


class Deaths:
    """A job leaves a note where its node sees the folder `logs`. Otherwise the queue tells."""

    def __init__(self, queue: str, logs: Path) -> None:
        self._queue, self._logs = queue, logs
        self._listed: set[str] = set()
        self.submitted()

    def submitted(self) -> None:
        self._next, self._pause = 0.0, _FIRST_PAUSE

    def among(self, waiting: Mapping[str, str]) -> dict[str, str]:
        """For those of these jobs that have ended, by name, the cause. Each comes with its id."""
        states = self._states(set(waiting.values())) if waiting else {}
        causes = {}
        for name, job in waiting.items():
            log, note = self._logs / name, self._logs / f"{name}.end"
            if note.exists() and (status := note.read_text().strip()):
                causes[name] = f"Job {job} ended with status {status}. {_tail(log)}"
            elif job in states:
                causes[name] = f"Job {job} ended ({states[job]}). {_tail(log)}"
        return causes

    def _states(self, jobs: set[str]) -> dict[str, str]:
        """Of those that have ended. One that was never listed may be in a queue that is hidden."""
        if time.monotonic() < self._next:
            return {}
        self._next = time.monotonic() + self._pause
        self._pause = min(1.5 * self._pause, _LONGEST_PAUSE)
        try:
            command = [*_LISTINGS[self._queue], getpass.getuser()]
            listing = subprocess.check_output(
                command, stderr=subprocess.DEVNULL, timeout=20, errors="replace"
            )
        except (OSError, KeyError, subprocess.SubprocessError):
            return {}
        found = re.finditer(r"^ *((\d+)\b.*\S)", listing, re.M)
        lines = {own[2]: own[1] for own in found if own[2] in jobs}
        gone = dict.fromkeys((self._listed & jobs) - lines.keys(), "it has left the queue")
        self._listed |= lines.keys()
        ended = (job for job, line in lines.items() if re.match(_ENDED[self._queue], line))
        return gone | {job: " ".join(lines[job].split()[1:]) for job in ended}


def _tail(log: Path) -> str:
    if not log.exists():
        return f"It left no output in {log.parent}. Set `cluster.logs` to a folder on the nodes. "
    text = log.read_bytes()[-_TAIL_BYTES:].decode(errors="replace").strip()
    return f"Its output ends:\n{text}\n" if text else "It printed nothing. "
