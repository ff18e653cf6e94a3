"""The hinge against libsvm, and the group lasso's dear options against its plain fit."""

import warnings

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_digits
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

import lmv
from benchmarks.group_lasso import GAP, clarabel_solve, norms
from benchmarks.harness import Section, main, timed
from benchmarks.jobs import Input
from lmv.kernels import Gaussian
from lmv.kernels.radial import median_distance

ROWS, OUTPUTS = 1800, 6
CAP = 20


def ten_classes(data):
    made = Input(ROWS, 6, ROWS)
    sets = {
        "digits": load_digits(return_X_y=True),
        "generated": (made.X[:ROWS], made.waves(10)[:ROWS].argmax(axis=1)),
    }
    rows = []
    for name, (X, y) in sets.items():
        scale = median_distance(X)
        for gamma in (1e-3, 1e-5, 1e-7):
            hinge = lmv.MultiviewClassifier(
                None, Gaussian(scale), "hinge", gamma_a=gamma, gamma_w=0
            )
            svc = SVC(C=1 / (2 * len(y) * gamma), gamma=scale**-2, tol=1e-6)
            seconds, peer = (
                timed(lambda model=model, X=X, y=y: model.fit(X, y))[0]
                for model in (hinge, OneVsRestClassifier(svc))
            )
            gap = hinge.solution_.gap / hinge.solution_.objective
            rows.append(
                [name, f"{gamma:g}", f"{seconds:.2f}", f"{gap:.0e}", f"{seconds / peer:.2f}"]
            )
    method = (
        "About 1,800 labelled rows: scikit-learn's digits (Alpaydin and Kaynak), and six generated "
        "columns. The kernel is a median-scale Gaussian, on one thread. The peer is "
        "one-against-rest `SVC(tol=1e-6)`, which also has an intercept and gives no gap."
    )
    header = ["data", "γ_A", "seconds", "relative gap", "over SVC's time"]
    return Section("Ten classes under the hinge", method, header, rows)


def waves(rows, columns):
    rng = np.random.default_rng(rows + columns)
    x, ways = rng.random((rows, columns)), rng.normal(size=(columns, OUTPUTS))
    ways *= (5 + np.arange(OUTPUTS)) / np.linalg.norm(ways, axis=0)
    y = np.sin(x @ ways + np.arange(OUTPUTS)) + 0.2 * rng.normal(size=(rows, OUTPUTS))
    return x, y, np.where(rng.random(y.shape) < 0.2, np.nan, y)


def squares(columns, y, coef):
    """With an intercept, and KᵀK as the quadratic term, which is Clarabel's fastest form."""
    columns, y = columns - columns.mean(axis=0), y - y.mean()
    return cp.quad_form(coef, cp.psd_wrap(columns.T @ columns)) - 2 * y @ columns @ coef + y @ y


def by_clarabel(model, x, y):
    """The objective that it reaches on a fitted model's problem."""
    known, coef, intercept = ~np.isnan(y), cp.Variable(y.shape), cp.Variable((1, y.shape[1]))
    gram, y = model.kernel_(x), np.nan_to_num(y)
    mixed = cp.Variable(y.shape)  # keeps the coupling out of the dense kernel's blocks
    if model.loss == "hinge":
        loss = cp.sum(cp.pos(1 - cp.multiply(y, gram @ mixed + np.ones((len(x), 1)) @ intercept)))
    else:
        loss = sum(squares(gram[rows], y[rows, j], mixed[:, j]) for j, rows in enumerate(known.T))
    total, limits = norms(coef, model.p)
    objective = loss / len(x) + model.alpha_ * total
    clarabel_solve(
        objective, GAP * model.objective_, CAP, [*limits, mixed == coef @ model.coupling_.T]
    )
    return objective.value


def lasso_options(data):
    rows = []
    for columns in (1, 3):
        x, y, gapped = waves(300, columns)
        options = {
            "plain": ({}, y),
            "p = 1.5": ({"p": 1.5}, y),
            "`hinge`": ({"loss": "hinge"}, np.sign(y)),
            "20% gaps, coupling": ({"coupling": 0.5 + 0.5 * np.eye(OUTPUTS)}, gapped),
        }
        plain = None
        for name, (keywords, labels) in options.items():
            default, fixed = (
                lmv.GroupLassoRegressor(alpha_ratio=r, **keywords) for r in (None, 0.01)
            )
            seconds = timed(lambda m=default, x=x, t=labels: m.fit(x, t), 1)[0]
            once = timed(lambda m=fixed, x=x, t=labels: m.fit(x, t))[0]
            peer, reached = timed(lambda m=fixed, x=x, t=labels: by_clarabel(m, x, t), 1)
            short = "> " * int(reached > (1 + 2 * GAP) * fixed.objective_)
            plain = plain or seconds
            cells = f"{seconds:.1f}", f"{seconds / plain:.1f}", f"{once:.3f}"
            rows.append([columns, name, *cells, f"{short}{peer / once:,.0f}"])
    x, y, _ = waves(2000, 1)
    seconds = timed(lambda: lmv.GroupLassoRegressor(loss="hinge").fit(x, np.sign(y[:, 0])), 1)[0]
    method = (
        "300 uniform points and six noisy waves, on one thread. The default fit chooses the scale "
        "and α. The fixed one has α = α_max / 100, and is also given to cvxpy with Clarabel, which "
        f"is stopped after {CAP} s. On 2,000 points of one column, the default fit of one output "
        f"under `hinge` takes {seconds:.1f} s."
    )
    header = ["columns", "option", "default, s", "over plain", "fixed, s", "Clarabel over fixed"]
    return Section("The group lasso's options", method, header, rows)


def run(data):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="cvxpy")  # the table says where it stopped short
        return [ten_classes(data), lasso_options(data)]


if __name__ == "__main__":
    main(run)
