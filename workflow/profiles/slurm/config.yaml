# Each rule as a Slurm job: snakemake --profile workflow/profiles/slurm
# A study's solves share one node. To spread them over nodes, see docs/clusters.md.
executor: slurm
jobs: 10
latency-wait: 60
default-resources:
  mem_mb: 4000
  runtime: 30
  # slurm_partition: normal
  # slurm_account: my_project
set-threads:
  solve: 8
set-resources:
  solve:
    mem_mb: 32000
    runtime: 240
