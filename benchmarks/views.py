"""Six tied views, against one dense solve of the paper's system."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

import lmv
from benchmarks.harness import Section, isolated, main, timed
from lmv.hilbert.graphs import SMOOTH
from lmv.kernels import Gaussian
from lmv.kernels.radial import median_distance

ROWS, VIEWS, COLUMNS, CLASSES, LABELS = 1500, 6, 40, 10, 100
GAMMAS = {"gamma_a": 1e-5, "gamma_w": 1e-2, "gamma_b": 1e-4}


def table():
    rng = np.random.default_rng(0)
    classes = np.arange(ROWS) % CLASSES
    X = rng.normal(size=(CLASSES, VIEWS * COLUMNS))[classes]
    X += 2 * rng.normal(size=X.shape)
    return X, np.where(np.arange(ROWS) < LABELS, classes, -1)


def fit():
    X, y = table()
    views = np.split(np.arange(X.shape[1]), VIEWS)
    model = lmv.MultiviewClassifier(views, Gaussian("median"), graph="smooth", **GAMMAS)
    seconds, _ = timed(lambda: model.fit(X, y))
    return seconds, model.decision_function(X)


def dense():
    """(3.19)–(3.20) times γ_A, view after view. Only the LAPACK solve is timed."""
    X, y = table()
    parts = [part / median_distance(part) for part in np.split(X, VIEWS, axis=1)]
    grams = [Gaussian(1)(part) for part in parts]
    mean = np.full((VIEWS, VIEWS), 1 / VIEWS**2)
    weights = sparse.csc_array(
        sparse.kron(mean, sparse.diags_array((y >= 0) / LABELS))
        + GAMMAS["gamma_w"] * sparse.kron(np.eye(VIEWS), SMOOTH.laplacian(np.hstack(parts)))
        + GAMMAS["gamma_b"] * sparse.kron(VIEWS * np.eye(VIEWS) - 1, sparse.eye_array(ROWS))
    )
    system = np.empty(weights.shape, order="F")
    for view, gram in enumerate(grams):
        own = slice(view * ROWS, (view + 1) * ROWS)
        system[:, own] = weights[:, own] @ gram
    system[np.diag_indices_from(system)] += GAMMAS["gamma_a"]
    signs = np.where(y[:LABELS, None] == np.arange(CLASSES), 1.0, -1.0)
    rhs = np.zeros((ROWS, CLASSES))
    rhs[:LABELS] = (signs - signs.mean(axis=0)) / (VIEWS * LABELS)
    rhs = np.tile(rhs, (VIEWS, 1))
    seconds, coef = timed(lambda: lapack.dgesv(system, rhs, overwrite_a=True)[2], repeats=1)
    values = np.mean([gram @ a for gram, a in zip(grams, np.split(coef, VIEWS), strict=True)], 0)
    return seconds, values + signs.mean(axis=0)


def run(data):
    (seconds, values), memory = isolated(fit)
    (peer_seconds, expected), peer_memory = isolated(dense)
    ratio = peer_seconds / seconds
    method = (
        f"{ROWS:,} generated rows in {CLASSES} classes, {LABELS} of them labelled, with {VIEWS} "
        f"views of {COLUMNS} columns whose kernels have full rank, and fixed γ_A, γ_W, γ_B > 0. "
        "lmv's time is the whole `fit`, with its kernels and graph. The peer's is one LAPACK "
        "`dgesv` of (3.19)–(3.20), shared by all classes, without building the system. One thread "
        "each. Memory is the peak of the whole process. The decision values differ by "
        f"{np.abs(values - expected).max():.0e} at most."
    )
    rows = [
        ["dense solve", f"{peer_seconds:.2f}", f"{peer_memory:.2f}", "1"],
        [
            "lmv",
            f"{seconds:.2f}",
            f"{memory:.2f}",
            f"{ratio:.1f}",
        ],
    ]
    return [Section("Six tied views", method, ["", "seconds", "GB", "speed"], rows)]


if __name__ == "__main__":
    main(run)
