"""Runs every benchmark, each in a process of its own, and writes docs/benchmarks.md."""

import argparse
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import psutil

BENCHMARKS = [
    "unseen",
    "tables",
    "uncertainty",
    "measured",
    "campaigns",
    "accuracy",
    "matrix",
    "commands",
    "kinks",
    "starts",
    "proofs",
    "views",
    "landmarks",
    "group_lasso",
    "curves",
    "lebesgue",
    "sweeps",
    "pools",
]
PACKAGES = [
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "skglm",
    "cvxpy",
    "clarabel",
    "graphlearning",
    "catboost",
    "statsmodels",
    "distributed",
]
ROOT = Path(__file__).parents[1]


def heading():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = psutil.virtual_memory().total / 2**30
    return f"""\
# Benchmarks

This page is written by the command below, on Linux. `DATA` is a folder with the public data sets
that the sections name. `python -m benchmarks.NAME DATA` prints one part.

```console
pip install -e ".[bench]" && python -m benchmarks DATA
```

The machine has {os.cpu_count()} virtual cores ({next(names, platform.machine())}) and
{memory:.0f} GiB of memory. It runs Python {platform.python_version()} with
{", ".join(f"{name} {version(name)}" for name in PACKAGES)}.
A virtual machine's speed can vary twofold, so compare times only within a section.
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    data, parts = parser.parse_args().data.absolute(), [heading()]
    for name in BENCHMARKS:
        print(f"Running {name}", file=sys.stderr)
        words = [sys.executable, "-m", f"benchmarks.{name}", data]
        parts.append(subprocess.check_output(words, cwd=ROOT, text=True).strip() + "\n")
    (ROOT / "docs/benchmarks.md").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
