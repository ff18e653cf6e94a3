"""Campaigns: the search for the best row, the error that the model expects, and a round's cost."""

import importlib.util
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.preprocessing import minmax_scale

from benchmarks.harness import Section, main, timed
from benchmarks.tables import tables
from benchmarks.uncertainty import STEMS, fitted
from lmv.uncertainty.shift import UNLIKE, shift_p_value

START = 10
ROUNDS = 5
BATCH = 4
DRAWS = 3


def starts(data, stem, draws=range(DRAWS)):
    """Each table of numbers, with the random rows that a campaign starts from."""
    for name, X, y, _ in tables(data / f"{stem}.npz"):
        for draw in draws if name.startswith("regression") else ():
            yield name, X, y, np.random.default_rng(draw).choice(len(y), START, replace=False)


def by_lmv(X, y, known, aim="max"):
    return fitted("regression", X, y, known).suggest(X, BATCH, aim=aim)


def at_random(X, y, known):
    return np.random.default_rng(known).permutation(np.delete(range(len(y)), known))[:BATCH]


def by_scikit_learn(X, y, known):
    kernel = ConstantKernel() * Matern(np.ones(X.shape[1]), nu=2.5) + WhiteKernel()
    model = GaussianProcessRegressor(kernel, normalize_y=True).fit(X[known], y[known])
    mean, std = model.predict(X, return_std=True)
    z = (mean - y[known].max()) / std
    gains = std * (z * norm.cdf(z) + norm.pdf(z))
    gains[known] = -np.inf
    return np.argsort(-gains, kind="stable")[:BATCH]


def by_botorch(X, y, known):
    import torch
    from botorch.acquisition import qLogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf_discrete
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(0)
    torch.set_num_threads(1)
    unit = torch.tensor(minmax_scale(X))
    model = SingleTaskGP(unit[known], torch.tensor(y[known, None], dtype=torch.float64))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    rest = np.delete(np.arange(len(y)), known)
    acquisition = qLogExpectedImprovement(model, float(y[known].max()))
    batch = []
    for point in optimize_acqf_discrete(acquisition, BATCH, unit[rest])[0]:
        distances = (unit[rest] - point).abs().sum(dim=1).numpy()
        batch.append(rest[distances.argmin()])
        rest = np.delete(rest, distances.argmin())
    return batch


def campaign(method, X, y, known, rounds=ROUNDS):
    for _ in range(rounds):
        known = np.append(known, method(X, y, known))
    return known


def regret(y, known):
    return (y.max() - y[known].max()) / (y.max() - np.median(y))


def best_rows(data):
    methods = {"lmv": by_lmv, "scikit-learn": by_scikit_learn, "random rows": at_random}
    if importlib.util.find_spec("botorch"):
        methods["BoTorch"] = by_botorch
    results = []
    for stem in STEMS:
        for _, X, y, known in starts(data, stem):
            for name, method in methods.items():
                seconds, found = timed(lambda a=(method, X, y, known): campaign(*a), 1)
                results.append((name, stem, regret(y, found), seconds / ROUNDS))
    table = pd.DataFrame(results, columns=["method", "stem", "regret", "seconds"])
    regrets = table.groupby(["method", "stem"]).regret.mean()
    seconds = table.groupby("method").seconds.median()
    rows = []
    for name in methods:
        ratios = regrets[name] / regrets["scikit-learn"]
        cells = [f"{regrets[name, stem]:.3f} ({ratios[stem]:.2f})" for stem in STEMS]
        rows.append([name, *cells, f"{seconds[name]:.2f} s"])
    method = (
        "A campaign starts from 10 random rows and takes five batches of four, three times on each "
        "table of numbers. Its regret is (largest label − best found) / (largest − median), and "
        "the table has the mean, with its ratio to scikit-learn's in brackets. That peer takes the "
        "four largest expected improvements of a Matérn 5/2 process with a scale for each column. "
        "BoTorch, if installed, has its default `SingleTaskGP` and `qLogExpectedImprovement`. The "
        "time is the median of a round, with its fit."
    )
    return Section("The best row", method, ["", *STEMS.values(), "a round"], rows)


def error_facts(X, y, known):
    """The expected and the validated RMSE over the true one, and whether lmv sees the shift."""
    rest = np.random.default_rng(0).permutation(np.delete(np.arange(len(y)), known))
    mean, std = fitted("regression", X, y, known).predict(X[rest], return_std=True)
    misses = [
        fitted("regression", X, y, np.setdiff1d(known, fold)).transduction_[fold] - y[fold]
        for fold in (known[start::5] for start in range(5))
    ]
    squares = [np.mean(std**2), np.mean(np.concatenate(misses) ** 2)]
    ratios = np.sqrt(np.divide(squares, np.mean((mean - y[rest]) ** 2)))
    return [*ratios, shift_p_value(X[known], X[rest], y[known, None], mean[:, None]) < UNLIKE]


def expected_errors(data):
    methods = {'`"learn"`': partial(by_lmv, aim="learn"), '`"max"`': by_lmv, "random": at_random}
    rows = []
    for aim, method in methods.items():
        for stem, title in STEMS.items():
            results = {}
            for name, X, y, known in starts(data, stem):
                facts = error_facts(X, y, campaign(method, X, y, known, 3))
                results.setdefault(name, []).append(facts)
            *ratios, seen = np.mean(list(results.values()), axis=1).T
            cells = [f"{np.median(r):.2f}, off by {np.median(abs(r - 1)):.0%}" for r in ratios]
            rows.append([f"{aim}, {title}", *cells, f"{seen.mean():.0%}"])
    method = (
        "After three such rounds, two estimates of the RMSE over the true one on the remaining "
        "rows: what the model expects there, and five-fold validation on the 22 labels. A cell has "
        "the median over the tables of that ratio, and of its distance from 1. The last column is "
        "the share of campaigns whose labelled rows are found unlike the others. That test was "
        "chosen on these tables."
    )
    header = ["", "expected", "validated", "found unlike"]
    return Section("The error after a campaign", method, header, rows)


STUDY = """
data: {file: table.csv, inputs: "x*", targets: y}
model: {type: multiview_regressor}
"""
# A child's peak memory counts from its parent's, so a small process goes between.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
"""


def large_round(_data):
    rng, rows = np.random.default_rng(0), []
    for columns in (8, 30):
        X = rng.uniform(size=(100_000, columns)).round(4)
        y = np.sin(4 * X[:, 0]) * X[:, 1] - (X[:, 2] - 0.6) ** 2 + rng.normal(0, 0.05, len(X))
        y[100:] = np.nan
        cells = []
        with tempfile.TemporaryDirectory() as folder:
            pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(f"{folder}/table.csv", index=False)
            Path(folder, "study.yaml").write_text(STUDY)
            for aim in ([], ["--maximise", "y"]):
                command = [Path(sys.executable).with_name("lmv"), "suggest", "study.yaml", *aim]
                start = time.perf_counter()
                peak = subprocess.check_output([sys.executable, "-c", PEAK, *command], cwd=folder)
                cells.append(f"{time.perf_counter() - start:.1f} s, {float(peak):.2f} GB")
        rows.append([f"{columns} columns", *cells])
    method = "`lmv suggest STUDY.yaml` with 100 labels and 100,000 generated rows, from its start."
    return Section("A large round", method, ["", "to learn", "`--maximise`"], rows)


def run(data):
    with warnings.catch_warnings(action="ignore"):
        return [part(data) for part in (best_rows, expected_errors, large_round)]


if __name__ == "__main__":
    main(run)
