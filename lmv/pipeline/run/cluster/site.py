"""What a site's `jobqueue.yaml` says, in lmv's terms. It gives the defaults of `cluster:`."""

import re
from typing import Any

import dask

_KEYS = {"queue": "queue", "project": "account", "account": "account", "interface": "interface"}
_ALIASES = {
    "job-script-prologue": "env-extra",
    "job-extra-directives": "job-extra",
    "worker-extra-args": "extra",
}
_SET_BY_LMV = ("name", "processes", "worker-command", "shared-temp-directory", "use-stdin")
_SCHEDULER_SET_BY_LMV = ("security", "protocol", "dashboard", "dashboard_address")


class Site:
    def __init__(self, queue: str) -> None:
        # Not `dask.config.get`, where dask-jobqueue's own defaults look like the site's.
        section = (dask.config.collect().get("jobqueue") or {}).get(queue) or {}
        self.queue = queue
        self.keys = {k.replace("_", "-"): v for k, v in section.items() if v not in (None, [], {})}

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """The site's values for the keys that `given` lacks. Cores and memory go only as a pair."""
        keys = {ours: self.keys[theirs] for theirs, ours in _KEYS.items() if theirs in self.keys}
        if "log-directory" in self.keys:
            keys["logs"] = self.keys["log-directory"]
        if not given.keys() & {"cores", "memory"}:
            keys |= {key: self.keys[key] for key in ("cores", "memory") if key in self.keys}
        if type(keys.get("memory")) in (int, float):
            keys["memory"] = f"{keys['memory']:.0f}B"
        if "walltime" in self.keys:
            keys["walltime"] = self._clock(self.keys["walltime"])
        return {key: value for key, value in keys.items() if key not in given}

    def lines(self, key: str) -> list[str]:
        """The site's list under this key, or under the former name that dask-jobqueue accepts."""
        return list(map(str, self.keys.get(key) or self.keys.get(_ALIASES[key], [])))

    @property
    def scheduler_options(self) -> dict[str, Any]:
        options = {
            k.replace("-", "_"): v for k, v in self.keys.get("scheduler-options", {}).items()
        }
        return {key: value for key, value in options.items() if key not in _SCHEDULER_SET_BY_LMV}

    def overruled(self) -> list[str]:
        """The keys that lmv decides itself: one worker a core, with TLS and no dashboard."""
        options = (key.replace("-", "_") for key in self.keys.get("scheduler-options", {}))
        of_scheduler = [
            f"scheduler-options.{key}" for key in options if key in _SCHEDULER_SET_BY_LMV
        ]
        return [key for key in _SET_BY_LMV if key in self.keys] + of_scheduler

    def _clock(self, given: Any) -> Any:
        """Convert any time format that the queue accepts to hours, minutes and seconds."""
        minutes = self.queue in ("slurm", "lsf")  # These queues read a bare number as minutes.
        match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(given))
        if not match:
            return given
        days = match[1]
        parts = list(map(int, match[2].split(":")))
        if days or (self.queue == "lsf" and len(parts) == 2):
            parts += [0] * (3 - len(parts))
        seconds = sum(part * 60**place for place, part in enumerate(reversed(parts)))
        seconds = 86_400 * int(days or 0) + seconds * (60 if minutes and len(parts) == 1 else 1)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
