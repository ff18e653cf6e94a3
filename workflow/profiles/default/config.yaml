# lmv locks each study itself, with a lock that a crash cannot leave behind.
nolock: true
rerun-incomplete: true
# `run:` rules share Snakemake's process instead of starting one each.
force-use-threads: true
keep-going: true
scheduler: greedy
quiet: [rules, progress, host]
