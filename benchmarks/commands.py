"""`lmv run`, `lmv predict` and `lmv show`, from a cold start."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import lmv
from benchmarks.harness import Section, main, timed
from benchmarks.jobs import Input
from lmv.estimators.base import spec_of
from lmv.fitting.fit import fit, held_out, prepare

LMV = Path(sys.executable).with_name("lmv")
PAPER = Path(__file__).parents[1] / "config/studies/paper_example.yaml"
LIBRARIES = (
    "import distributed, matplotlib.figure, pandas, pyarrow, scipy.stats, sklearn.linear_model, "
    "snakemake.cli, xarray, zarr"
)
SHAPES = [(200, 6), (5000, 8), (60, 10_000), (500, 5000)]
HELD_BACK = 0.2


def command(folder, *words):
    """Seconds, and the peak GB of all its processes, with each shared page counted once."""
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(words, cwd=folder, **quiet) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                every = [process, *process.children(recursive=True)]
                peak = max(peak, sum(own.memory_full_info().pss for own in every) / 1e9)
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
    return time.perf_counter() - start, peak


def row(name, folder, study, baseline, table=None):
    seconds, memory = command(folder, LMV, "run", study, "--cores", "2")
    store = f"results/{Path(study).stem}.zarr"
    assert Path(folder, store).exists()
    predict, words = "", ("predict", store, table, "-o", "out.csv", "--level", "0.9")
    if table:
        predict = f"{command(folder, LMV, *words)[0]:.1f}"
        assert Path(folder, "out.csv").exists()
    cells = f"{seconds:.1f}", f"{seconds / baseline:.1f}", f"{memory:.2f}", predict
    return [name, *cells, f"{command(folder, LMV, 'show', store)[0]:.1f}"]


def paper_row():
    with tempfile.TemporaryDirectory() as folder:
        imports = min(command(folder, sys.executable, "-c", LIBRARIES)[0] for _ in range(2))
        return row("The paper's example", folder, shutil.copy(PAPER, folder), imports)


def fit_and_folds(X, y):
    model, rows = lmv.MultiviewRegressor(), np.arange(len(y))
    y, folds = np.where(rows < HELD_BACK * len(y), np.nan, y), 10 if len(y) <= 375 else 5
    spec = spec_of(model)
    prepared = prepare(spec, X)
    held_out(fit(spec, prepared, y), np.where(np.isnan(y), -1, rows % folds), prepared.cache)


def table_row(rows, columns):
    made = Input(rows, columns, rows)
    X, y = made.X[:rows].round(4), made.y("numbers")[:rows, 0]
    data = {"file": "table.csv", "inputs": "x*", "targets": "y", "test": {"fraction": HELD_BACK}}
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(Path(folder, "table.csv"), index=False)
        study = {"data": data, "model": {"type": "multiview_regressor"}}
        Path(folder, "study.yaml").write_text(json.dumps(study))
        baseline = timed(lambda: fit_and_folds(X, y), 1)[0]
        return row(f"{rows:,} × {columns:,}", folder, "study.yaml", baseline, "table.csv")


def run(data):
    method = (
        "Seconds on two cores. The tables are generated, with one target and a test split, "
        "under the defaults. A run's baseline is its fit and folds in Python or, for the paper's "
        "example, the import of its libraries. A run also has its peers, checks, store and report. "
        "Memory is the peak of all its processes. `lmv predict` gives every row an interval."
    )
    header = ["study", "`lmv run`", "over baseline", "GB", "`lmv predict`", "`lmv show`"]
    rows = [paper_row(), *(table_row(*shape) for shape in SHAPES)]
    return [Section("The commands", method, header, rows)]


if __name__ == "__main__":
    main(run)
