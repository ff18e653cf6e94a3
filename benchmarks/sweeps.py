"""The whole command against a bare loop over the library, and how it scales."""

import itertools
import json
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
from benchmarks.harness import Section, main, status_gb, timed
from lmv.estimators.base import spec_of
from lmv.fitting.fit import fit, held_out, prepare
from lmv.pipeline.data.streams import stream
from lmv.pipeline.study.generators import Toy

CORES = 2


def grid(gammas):
    return {
        "sigma": [0.1, 0.2, 0.4, 0.8, 1.6],
        "alpha": [1, 10],
        "gamma_i": np.geomspace(0.01, 10, 10).tolist(),
        "gamma_a": np.geomspace(0.025, 2.5, gammas).tolist(),
    }


def write_study(folder, sweep, seeds):
    data = {"generator": "toy", "standardize": False, "test": {"column": "split", "value": "test"}}
    study = {"data": data, "model": {"type": "toy"}, "sweep": sweep, "seeds": seeds}
    path = Path(folder) / "sweep.yaml"
    path.write_text(json.dumps(study))
    return path


def command(sweep, seeds, cores):
    """Seconds from start to report, and the peak GB of any process but the workers."""
    with tempfile.TemporaryDirectory() as folder:
        words = [Path(sys.executable).with_name("lmv"), "run", write_study(folder, sweep, seeds)]
        start, peak = time.perf_counter(), 0
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with psutil.Popen([*words, "--cores", str(cores)], cwd=folder, **quiet) as process:
            while process.poll() is None:
                with suppress(psutil.Error, OSError, IndexError):
                    for own in [process, *process.children()]:
                        peak = max(peak, status_gb("VmHWM", own.pid))
                time.sleep(0.25)
        assert (Path(folder) / "results/sweep.html").exists()
        return time.perf_counter() - start, peak


def bare_loop(sweep, seeds):
    """Seconds of fitting and of validating, with one preparation a seed and nothing stored."""
    start, validating = time.perf_counter(), 0
    for seed in range(seeds):
        table = pd.DataFrame(Toy().columns(stream(seed, "data")))
        y = np.where((table.split == "train").to_numpy()[:, None], table[["y1", "y2"]], np.nan)
        folds = np.where(np.isnan(y), -1, np.arange(len(y))[:, None])
        prepared = prepare(spec_of(lmv.ToyRegressor()), table[["x1", "x2", "region"]])
        for values in itertools.product(*sweep.values()):
            model = lmv.ToyRegressor(**dict(zip(sweep, values, strict=True)), random_state=seed)
            fitted = fit(spec_of(model), prepared, y)
            solved = time.perf_counter()
            held_out(fitted, folds, prepared.cache)
            validating += time.perf_counter() - solved
    return time.perf_counter() - start - validating, validating


def speed_up(settings, one, two):
    return [
        f"One worker against two, {settings} settings",
        f"{one:.0f} s against {two:.0f} s, {one / two:.2f} times",
    ]


METHOD = f"""\
The study is 10,000 toy settings (10 seeds × 1,000 values of σ, α, γ_I and γ_A) with 64 starts, on
{CORES} cores. The bare loop makes the same fits and validations on one thread and stores nothing.
The command is `lmv run` from start to report, so it also does the Lebesgue checks, the baselines,
the journal and the store. The driver's memory is the peak of any process but the workers."""


def run(data):
    sweep, seeds = grid(10), 10
    fitting, validating = timed(lambda: bare_loop(sweep, seeds), 1)[1]
    two, peak = command(sweep, seeds, CORES)
    one = command(sweep, seeds, 1)[0]
    large, large_peak = command(grid(100), seeds, CORES)
    large_one = command(grid(100), seeds, 1)[0]
    rows = [
        ["Bare loop", f"{fitting + validating:.0f} s, of which {validating:.0f} s validate"],
        [
            "The command",
            f"{two:.0f} s",
        ],
        speed_up("10,000", one, two),
        speed_up("100,000", large_one, large),
        [
            "Driver's memory, 100,000 against 10,000 settings",
            f"{large_peak:.2f} GB against {peak:.2f} GB, {large_peak / peak:.2f} times",
        ],
    ]
    return [Section("Sweeps on a cluster", METHOD, ["what", "measured"], rows)]


if __name__ == "__main__":
    main(run)
