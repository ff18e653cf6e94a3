"""The user's `cores` and `memory` in every place where a site's file may size a job."""

import math
import re
from typing import Any

from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.site import Site

# Directives that lmv's own replace. The last of a repeated one would count.
_SIZING = {
    "slurm": r"(-c ?|--(cpus-per-task|mincpus|mem|mem-per-cpu)[= ])\S+",
    "lsf": r"-[nM] ?\S+",
}


def size_options(config: ClusterConfig, site: Site) -> dict[str, Any]:
    """For dask-jobqueue, in place of those that it would take from the site's file."""
    if config.type == "slurm":
        return {"job_cpu": config.cores, "job_mem": _slurm_memory(config.job_memory)}
    if config.type == "lsf":
        return {"ncpus": config.cores, "mem": config.job_memory}
    if not (resources := str(site.keys.get("resource-spec", ""))):
        return {}
    if config.type == "pbs":
        resources = _with_pbs_sizes(resources)
    return {"resource_spec": resized(resources, config)}


def _slurm_memory(size: int) -> str:
    return f"{size // 2**30}G" if size % 2**30 == 0 else f"{math.ceil(size / 2**20)}M"


def _with_pbs_sizes(resources: str) -> str:
    """With a place for the cores and the memory, where the site's list asks for none."""
    for key, aliases in (("ncpus", "ncpus|ppn"), ("mem", "mem|pmem")):
        if not re.search(rf"\b({aliases})=", resources):
            chunk = re.sub(r"\bselect=[^,\s]*", rf"\g<0>:{key}=0", resources, count=1)
            resources = chunk if chunk != resources else f"{resources},{key}=0"
    return resources


def resized(line: str, config: ClusterConfig) -> str:
    """A site's directive or list of resources. All that does not size the job stays."""
    whole = math.ceil(config.job_memory / 2**20)
    a_core = math.ceil(whole / config.cores)
    changes = {
        "pbs": {
            r"\b(ncpus|ppn)=\d+": rf"\1={config.cores}",
            r"\b(v?mem)=\w+": rf"\1={whole}MB",
            r"\b(pv?mem)=\w+": rf"\1={a_core}MB",
        },
        "sge": {
            r"\b((?:m_)?mem_free|h_vmem|h_rss|h_data|virtual_free)=[\w.]+": rf"\1={a_core}M",
            r"(-pe +\S+) +\S+": rf"\1 {config.cores}",
        },
    }.get(config.type) or {rf"(?<!\S){_SIZING[config.type]}": ""}
    for pattern, replacement in changes.items():
        line = re.sub(pattern, replacement, line)
    return line.strip()
