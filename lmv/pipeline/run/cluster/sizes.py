"""The user's `cores` and `memory` in every place where a site's file may size a job."""

import math
import re
from typing import Any

from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.site import Site

# These directives of a site are dropped, since as the later ones they would override lmv's.
_SIZING = {
    "slurm": r"(-c ?|--(cpus-per-task|mincpus|mem|mem-per-cpu)[= ])\S+",
    "lsf": r"-[nM] ?\S+",
}


def size_options(config: ClusterConfig, site: Site) -> dict[str, Any]:
    """The size options for dask-jobqueue, in place of those in the site's file."""
    if config.type == "slurm":
        return {"job_cpu": config.cores, "job_mem": _slurm_memory(config.job_memory)}
    if config.type == "lsf":
        return {"ncpus": config.cores, "mem": config.job_memory}
    resources = str(site.keys.get("resource-spec", ""))
    if not resources:
        return {}
    if config.type == "pbs":
        resources = _with_pbs_sizes(resources)
    return {"resource_spec": resized(resources, config)}


def _slurm_memory(size: int) -> str:
    return f"{size // 2**30}G" if size % 2**30 == 0 else f"{math.ceil(size / 2**20)}M"


def _with_pbs_sizes(resources: str) -> str:
    """Add placeholders for the cores and the memory, where the site's list has none."""
    for key, aliases in (("ncpus", "ncpus|ppn"), ("mem", "mem|pmem")):
        if not re.search(rf"\b({aliases})=", resources):
            chunk = re.sub(r"\bselect=[^,\s]*", rf"\g<0>:{key}=0", resources, count=1)
            resources = chunk if chunk != resources else f"{resources},{key}=0"
    return resources


def resized(line: str, config: ClusterConfig) -> str:
    """Put the user's sizes into a site's directive or list of resources, and keep all else."""
    job_megabytes = math.ceil(config.job_memory / 2**20)
    core_megabytes = math.ceil(job_megabytes / config.cores)
    changes = {
        "pbs": {
            r"\b(ncpus|ppn)=\d+": rf"\1={config.cores}",
            r"\b(v?mem)=\w+": rf"\1={job_megabytes}MB",
            r"\b(pv?mem)=\w+": rf"\1={core_megabytes}MB",
        },
        "sge": {
            r"\b((?:m_)?mem_free|h_vmem|h_rss|h_data|virtual_free)=[\w.]+": (
                rf"\1={core_megabytes}M"
            ),
            r"(-pe +\S+) +\S+": rf"\1 {config.cores}",
        },
    }.get(config.type) or {rf"(?<!\S){_SIZING[config.type]}": ""}
    for pattern, replacement in changes.items():
        line = re.sub(pattern, replacement, line)
    return line.strip()
