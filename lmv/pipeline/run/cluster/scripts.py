"""What a job's script holds: its directives, its lines and the worker's options."""

import math
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.forks import ONE_THREAD
from lmv.pipeline.run.cluster.site import Site
from lmv.pipeline.run.cluster.sizes import resized, size_options

WORKER_SETTINGS: dict[str, Any] = {
    # A solve's memory cannot be spilled, so a worker that paused for it would wait for ever.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.http.routes": [],
    # Monitoring takes processor time from the solves, and nothing shows its results.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.memory.monitor-interval": "250ms",
}
ON_EXIT = "trap lmv_exit EXIT"


def opening_lines(log: Path) -> list[str]:
    """Where the node sees this folder, the job leaves its output there, and a note when it ends.

    The queue's own log cannot serve, since a job fails on a node that lacks the log's folder.
    """
    return [
        f"LMV_LOG={shlex.quote(str(log))} LMV_OWN_KEYS=",
        "lmv_exit() {",
        '  LMV_STATUS=$?; rm -rf "$LMV_OWN_KEYS"',
        '  if [ -e "$LMV_LOG" ]; then sleep 1; echo $LMV_STATUS >"$LMV_LOG.end"; fi',
        "}",
        ON_EXIT,
        'if touch "$LMV_LOG" 2>/dev/null; then exec > >(tee "$LMV_LOG") 2>&1; fi',
    ]


def job_options(config: ClusterConfig, site: Site, key_lines: list[str]) -> dict[str, Any]:
    """The options for dask-jobqueue, which takes all others from the site's file."""
    names = (key.upper().replace(".", "__").replace("-", "_") for key in WORKER_SETTINGS)
    settings = {f"DASK_{k}": v for k, v in zip(names, WORKER_SETTINGS.values(), strict=True)}
    exports = [f"export {k}={shlex.quote(str(v))}" for k, v in (ONE_THREAD | settings).items()]
    prologue = [*site.lines("job-script-prologue"), *config.prologue]
    site_directives = site.lines("job-extra-directives")
    if config.sized_by_user:
        site_directives = list(filter(None, (resized(line, config) for line in site_directives)))
    directives = [*site_directives, *config.directives]
    # Workers retire this long before the wall time ends.
    margin = min(config.wall_seconds // 5, 300)
    shebang = site.keys.get("shebang", "")
    memory_option = f"--memory-limit {config.job_memory // config.cores}"
    options: dict[str, Any] = {
        "job_name": "lmv",
        "queue": config.queue,
        "cores": config.cores,
        "processes": config.cores,
        "memory": f"{config.job_memory}B",
        "walltime": config.walltime,
        "interface": config.interface,
        "shebang": shebang if "bash" in shebang else "#!/usr/bin/env bash",
        "python": _word(config.python) or site.keys.get("python") or shlex.quote(sys.executable),
        "worker_command": "distributed.cli.dask_worker",
        # A prologue may have set a trap of its own, and under `set -x` would print the keys.
        "job_script_prologue": [*prologue, "set +xv", ON_EXIT, *exports, *key_lines],
        "job_extra_directives": [*_log_directives(config), *directives],
        "worker_extra_args": [
            *site.lines("worker-extra-args"),  # first, since the last of a repeated option counts
            *[f"--nworkers {config.cores} --nthreads 1 {memory_option}"] * config.sized_by_user,
            f"--lifetime {config.wall_seconds - margin}s --lifetime-stagger {margin // 4}s",
            "--no-dashboard --dashboard-address 127.0.0.1:0",
            '--tls-ca-file "$LMV_KEYS/cert.pem" --tls-cert "$LMV_KEYS/cert.pem"',
            '--tls-key "$LMV_KEYS/key.pem"',
        ],
        "account" if config.type in ("slurm", "pbs") else "project": config.account,
    }
    if config.type == "lsf":
        minutes = math.ceil(config.wall_seconds / 60)
        options["walltime"] = f"{minutes // 60}:{minutes % 60:02}"
    if config.sized_by_user:
        options |= size_options(config, site)
    if config.type == "sge":
        parallel = config.cores > 1 and not any("-pe " in line for line in directives)
        per_core = f"mem_free={math.ceil(config.job_memory / config.cores / 2**20)}M"
        resources = options.get("resource_spec", site.keys.get("resource-spec")) or ""
        if "mem_free=" not in resources:
            resources = f"{per_core},{resources}".rstrip(",")
        options["resource_spec"] = resources
        options["job_extra_directives"] += ["-S /bin/bash", *[f"-pe smp {config.cores}"] * parallel]
    return options


def _word(path: str | None) -> str:
    """Quote a path as one shell word, in which the node expands `~` and `$NAME` and no more."""
    parts = re.split(r"(^~[\w.-]*/|\$\w+|\$\{\w+\})", path or "")
    quoted = [part and shlex.quote(part) for part in parts]
    quoted[1::2] = [part if part.startswith("~") else f'"{part}"' for part in parts[1::2]]
    return "".join(quoted)


def _log_directives(config: ClusterConfig) -> list[str]:
    target = "/dev/null"
    if config.logs:
        folder = Path(config.logs).expanduser().absolute()
        folder.mkdir(parents=True, exist_ok=True)
        name = {"slurm": "lmv-%j.log", "lsf": "lmv-%J.log"}.get(config.type, "")
        target = f'"{folder}/{name}"'
    return [f"-o {target}", f"-e {target}"]
