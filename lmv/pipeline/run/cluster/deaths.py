"""Noticing a job that ends before any of its workers has connected, and reading its output."""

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
# Listings burden the queue, so the pause between two grows from the first to the longest.
_FIRST_PAUSE = 2.0
_LONGEST_PAUSE = 60.0
_TAIL_BYTES = 1500


class Deaths:
    """Finds ended jobs by the notes that they leave in `logs`, or else by the queue's listing."""

    def __init__(self, queue: str, logs: Path) -> None:
        self._queue = queue
        self._logs = logs
        self._listed: set[str] = set()
        self.submitted()

    def submitted(self) -> None:
        """List the queue again soon, since a job has just been submitted."""
        self._next_listing = 0.0
        self._pause = _FIRST_PAUSE

    def among(self, waiting: Mapping[str, str]) -> dict[str, str]:
        """Map each ended job's name to the cause. `waiting` maps the jobs' names to their ids."""
        states = self._states(set(waiting.values())) if waiting else {}
        causes = {}
        for name, job in waiting.items():
            log = self._logs / name
            note = self._logs / f"{name}.end"
            if note.exists() and (status := note.read_text().strip()):
                causes[name] = f"Job {job} ended with status {status}. {_tail(log)}"
            elif job in states:
                causes[name] = f"Job {job} ended ({states[job]}). {_tail(log)}"
        return causes

    def _states(self, jobs: set[str]) -> dict[str, str]:
        """The ended jobs' states. A job that was never listed may just be in a hidden queue."""
        if time.monotonic() < self._next_listing:
            return {}
        self._next_listing = time.monotonic() + self._pause
        self._pause = min(1.5 * self._pause, _LONGEST_PAUSE)
        try:
            command = [*_LISTINGS[self._queue], getpass.getuser()]
            listing = subprocess.check_output(
                command, stderr=subprocess.DEVNULL, timeout=20, errors="replace"
            )
        except (OSError, KeyError, subprocess.SubprocessError):
            return {}
        matches = re.finditer(r"^ *((\d+)\b.*\S)", listing, re.M)
        lines = {match[2]: match[1] for match in matches if match[2] in jobs}
        gone = dict.fromkeys((self._listed & jobs) - lines.keys(), "it has left the queue")
        self._listed |= lines.keys()
        ended = (job for job, line in lines.items() if re.match(_ENDED[self._queue], line))
        return gone | {job: " ".join(lines[job].split()[1:]) for job in ended}


def _tail(log: Path) -> str:
    if not log.exists():
        return f"It left no output in {log.parent}. Set `cluster.logs` to a folder on the nodes. "
    text = log.read_bytes()[-_TAIL_BYTES:].decode(errors="replace").strip()
    return f"Its output ends:\n{text}\n" if text else "It printed nothing. "
