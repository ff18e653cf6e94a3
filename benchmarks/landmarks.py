"""Landmarks: a million rows, and what the restriction costs in accuracy."""

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV

import lmv
from benchmarks.accuracy import lmv_errors, multiple_features
from benchmarks.harness import Section, isolated, main, timed
from lmv.estimators.base import spec_of
from lmv.fitting import fit as fitting
from lmv.kernels import Gaussian
from lmv.kernels.radial import median_distance

SIZES, LABELS, LANDMARKS = (100_000, 1_000_000), 1000, 1000
VIEWS = [range(5), range(5, 10)]
REGULARISER = {"kernel": Gaussian("median"), "gamma_a": 1e-8, "gamma_w": 1e-6}
FITS = {"defaults": {}, "regulariser": REGULARISER | {"landmarks": LANDMARKS}}


def sheet(rows):
    """Two views of five columns near a two-dimensional manifold, and a smooth target on it."""
    rng = np.random.default_rng(0)
    u, v = rng.uniform(-1, 1, (2, rows))
    X = np.column_stack(
        [
            *(u, v, np.sin(2 * u), np.cos(2 * v), u * v),
            *(np.cos(2 * u), np.sin(2 * v), u + v, u - v**2, np.sin(u + v)),
        ]
    )
    return X + 0.01 * rng.normal(size=X.shape), np.sin(3 * u) * np.cos(2 * v)


def fit_sheet(rows, keywords):
    X, truth = sheet(rows)
    y = np.where(np.arange(rows) < LABELS, truth, np.nan)
    model = lmv.MultiviewRegressor(VIEWS, **keywords)
    seconds, _ = timed(lambda: model.fit(X, y), repeats=1)
    return seconds, model.neighbor_recall_, rmse(model.transduction_, truth, y)


def rmse(predicted, truth, y):
    return np.sqrt(np.mean((predicted - truth)[np.isnan(y)] ** 2))


def scaling():
    rows = []
    for name, keywords in FITS.items():
        first = None
        for size in SIZES:
            (seconds, recall, error), memory = isolated(fit_sheet, size, keywords)
            first = first or seconds
            cells = f"{seconds:.1f}", f"{seconds / first:.1f}", f"{memory:.2f}", f"{recall:.3f}"
            rows.append([name, f"{size:,}", *cells, f"{error:.4f}"])
    method = (
        "Two views of five columns near a two-dimensional manifold (noise 0.01), with "
        f"{LABELS:,} labels. The regulariser is the paper's, with median-scale Gaussians, "
        f"{LANDMARKS:,} landmarks, fixed γ_A, γ_W > 0 and a joint graph of 8 neighbours on all "
        "rows. Its search is approximate; recall is the share of the true neighbours that it found "
        "for 256 rows. The time is the whole `fit` on one thread, and the memory the peak of the "
        "whole process. The error is the RMSE on the unlabelled rows."
    )
    header = ["fit", "rows", "seconds", "growth", "GB", "recall", "error"]
    return Section("A million rows", method, header, rows)


def manifold(size=100_000, labels=20, draws=5):
    rng = np.random.default_rng(0)
    turn, height = rng.uniform(1.5 * np.pi, 4.5 * np.pi, size), rng.uniform(0, 10, size)
    X = np.column_stack([turn * np.cos(turn), height, turn * np.sin(turn)])
    X += 0.1 * rng.normal(size=X.shape)
    truth = np.sin(turn / 2) / np.sin(turn / 2).std()
    widths = median_distance(X) * np.array([0.25, 0.5, 1, 2])
    grid = {"alpha": np.logspace(-8, 1, 10), "gamma": widths**-2}
    ridge = GridSearchCV(KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error")
    spec, supervised = (spec_of(lmv.MultiviewRegressor(gamma_w=given)) for given in ("auto", 0))
    prepared, errors = fitting.prepare(spec, X), []
    for known in np.arange(draws * labels).reshape(draws, labels):
        y = np.full(size, np.nan)
        y[known] = truth[known]
        centre = y[known].mean()
        fits = [
            ridge.fit(X[known], y[known] - centre).predict(X) + centre,
            fitting.fit(supervised, prepared, y).transduction,
            fitting.fit(spec, prepared, y).transduction,
        ]
        errors.append([rmse(fit, truth, y) for fit in fits])
    *peers, own = np.mean(errors, axis=0)
    method = (
        f"A Swiss roll of {size:,} rows whose target, of unit spread, varies along the roll. The "
        f"figures are the RMSE on the unlabelled rows, averaged over {draws} draws of {labels} "
        "labels. KernelRidge has its width and α chosen by five-fold validation."
    )
    rows = [
        ["scikit-learn's KernelRidge", f"{peers[0]:.3f}"],
        ["lmv with `gamma_w=0`", f"{peers[1]:.3f}"],
        ["lmv's defaults", f"{own:.3f}"],
    ]
    return Section("Where the manifold matters", method, ["", "error"], rows)


def restriction(data):
    method = (
        "Multiple Features with standardised columns and 10 labels a class: the mean error in % on "
        "the unlabelled rows over the ten draws. All other keywords are the defaults."
    )
    header = ["exact", "500 landmarks"]
    if data is None:
        return Section("500 landmarks", f"{method} Left out: it needs the data sets.", header, [])
    X, views, y, draws = multiple_features(data)
    exact, restricted = (
        lmv_errors(X, views, y, [draws["lab10"]], landmarks=count)[0] for count in (0, 500)
    )
    return Section("500 landmarks", method, header, [[f"{exact:.2f}", f"{restricted:.2f}"]])


def run(data):
    return [scaling(), manifold(), restriction(data)]


if __name__ == "__main__":
    main(run)
