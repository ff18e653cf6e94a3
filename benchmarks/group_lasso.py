"""The group lasso against skglm, scikit-learn and Clarabel, and on a million points."""

import math
import time
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
from scipy import sparse
from skglm.datafits import QuadraticMultiTask
from skglm.penalties import L2_1
from skglm.solvers import MultiTaskBCD
from sklearn.linear_model import MultiTaskLasso
from threadpoolctl import threadpool_limits

from benchmarks.harness import Section, isolated, main, timed
from lmv import GroupLassoRegressor
from lmv.kernels import Exponential

KERNEL = Exponential(0.2)
POINTS, OUTPUTS, GAP, RATIO = 500, 8, 1e-6, 1e-3
CAP = 15
"""Seconds after which a peer is stopped."""


def sample(size, target="sparse"):
    rng = np.random.default_rng(0)
    x = rng.random((size, 1))
    if target == "sparse":
        weights = np.random.default_rng(1).normal(size=(10, OUTPUTS))
        values = KERNEL(x, np.linspace(0.05, 0.95, 10)) @ weights
    else:
        values = np.sin(np.pi * x * np.arange(1, OUTPUTS + 1) + np.arange(OUTPUTS))
    return x, values + 0.1 * rng.normal(size=values.shape)


class Case:
    """One problem, with lmv's fit and a way to judge any other."""

    def __init__(self, p, ratio):
        x, y = sample(POINTS)
        order = np.argsort(x[:, 0])
        x = x[order]
        self.y = y[order]
        self.p = p
        model = GroupLassoRegressor(KERNEL, p, alpha_ratio=ratio, fit_intercept=False, tol=GAP)
        self.seconds, self.model = timed(lambda: model.fit(x, self.y), repeats=10)
        self.gram = np.asfortranarray(KERNEL(x))
        self.alpha = model.alpha_
        self.allowed = GAP * model.objective_

    def excess(self, coef):
        """How far the objective is above the proved lower bound, relative to it."""
        loss = np.sum((self.y - self.gram @ coef) ** 2) / POINTS
        objective = loss + self.alpha * np.linalg.norm(coef, self.p, axis=1).sum()
        return max(objective / self.model.solution_.lower_bound - 1, 0)

    def solve(self, loss, coef, allowed):
        total, limits = norms(coef, self.p)
        clarabel_solve(loss + self.alpha * total, allowed, CAP, limits)


def norms(coef, p):
    """Σ ‖row‖_p. cvxpy takes an axis only for some p, so any other gets its power cones by hand."""
    if p in (1, 2, math.inf):
        return cp.sum(cp.norm(coef, p, axis=1)), []
    sizes, parts = cp.Variable((coef.shape[0], 1)), cp.Variable(coef.shape)
    sides = (parts, sizes @ np.ones((1, coef.shape[1])), coef)
    cones = cp.PowCone3D(*(cp.vec(side, order="F") for side in sides), 1 / p)
    return cp.sum(sizes), [cones, cp.sum(parts, axis=1) == sizes[:, 0]]


def clarabel_solve(objective, allowed, seconds, limits=()):
    cp.Problem(cp.Minimize(objective), list(limits)).solve(
        solver=cp.CLARABEL,
        direct_solve_method="faer",
        max_threads=1,
        time_limit=seconds,
        tol_gap_abs=allowed,
        tol_gap_rel=0.0,
        tol_feas=GAP,
    )


def clarabel(case):
    """With KᵀK as the quadratic term, which is several times faster than a sum of squares."""
    square = case.gram @ case.gram / POINTS
    linear = 2 * case.gram @ case.y / POINTS
    if case.p == 1:
        columns = [cp.Variable(POINTS) for _ in range(OUTPUTS)]
        for c, pull in zip(columns, linear.T, strict=True):
            loss = cp.quad_form(c, cp.psd_wrap(square)) - pull @ c
            clarabel_solve(loss + case.alpha * cp.norm1(c), case.allowed / OUTPUTS, CAP / OUTPUTS)
        return np.column_stack([c.value for c in columns])
    c = cp.Variable(POINTS * OUTPUTS)
    blocks = cp.psd_wrap(sparse.block_diag([square] * OUTPUTS, format="csc"))
    coef = cp.reshape(c, (POINTS, OUTPUTS), order="F")
    loss = cp.quad_form(c, blocks) - linear.ravel("F") @ c
    case.solve(loss, coef, case.allowed)
    return coef.value


def clarabel_by_hand(case):
    """In the fitted values, with the tridiagonal K⁻¹ that this one kernel has on sorted points."""
    inverse = sparse.csr_array(np.triu(np.tril(np.linalg.inv(case.gram), 1), -1))
    values = cp.Variable(case.y.shape)
    loss = cp.sum_squares(values - case.y) / POINTS
    # K⁻¹ magnifies the error, so only a tighter stop arrives.
    case.solve(loss, inverse @ values, case.allowed / 10)
    return inverse @ values.value


def descend(case, burst):
    """Runs a warm-started coordinate descent in short bursts, until it is there or out of time."""
    seconds = 0.0
    while True:
        start = time.perf_counter()
        coef = burst()
        seconds += time.perf_counter() - start
        if seconds >= CAP or case.excess(coef) <= GAP:
            return seconds, coef


def scikit_learn_bursts(case):
    model = MultiTaskLasso(
        case.alpha / 2, fit_intercept=False, max_iter=500, tol=0, warm_start=True
    )
    return lambda: model.fit(case.gram, case.y).coef_.T


def skglm_bursts(case):
    """Its solver carries on from the arrays that it is given. Its estimator would start afresh."""
    solver = MultiTaskBCD(max_iter=1, max_epochs=2000, tol=1e-14, fit_intercept=False)
    parts = (case.gram, case.y, QuadraticMultiTask(), L2_1(case.alpha / 2))
    solver.solve(*parts, np.zeros_like(case.y), np.zeros_like(case.y))  # compiles off the clock
    coef, values = np.zeros_like(case.y), np.zeros_like(case.y)
    return lambda: solver.solve(*parts, coef, values)[0]


def peers(case):
    """Each peer's name, time and coefficients."""
    yield "cvxpy, Clarabel", *timed(lambda: clarabel(case), repeats=1)
    if case.p == 2:
        yield "scikit-learn", *descend(case, scikit_learn_bursts(case))
        yield "skglm", *descend(case, skglm_bursts(case))


def row(case, name, seconds, coef):
    excess = case.excess(coef)
    ratio = f"{'' if excess <= GAP else '> '}{seconds / case.seconds:,.0f}"
    return [
        "",
        name,
        f"{seconds:.3g}",
        f"{excess:.0e}",
        np.count_nonzero(coef.any(axis=1)),
        ratio,
    ]


def against_peers():
    rows = []
    for p in (2, 1, 1.5, math.inf):
        case = Case(p, RATIO)
        rows.append([f"{p:g}", *row(case, "**lmv**", case.seconds, case.model.dual_coef_)[1:]])
        rows += [row(case, *result) for result in peers(case)]
        by_hand = timed(lambda case=case: clarabel_by_hand(case), repeats=1)
        rows.append(row(case, "Clarabel, K⁻¹ by hand", *by_hand))
    return Section(
        "Group lasso against its peers",
        f"{POINTS} uniform points on (0, 1) and {OUTPUTS} outputs: ten bumps of `Exponential(0.2)` "
        "plus noise of 0.1, fitted with that kernel, no intercept and α = α_max / 1,000, on one "
        "thread. lmv's time is "
        "the whole `fit`, from a cold start. The peers get K for nothing, and have arrived once "
        f"their objective is within {GAP:g} of lmv's proved lower bound, without a proof of their "
        f"own. A peer is stopped after {CAP} s; `>` marks one that had not arrived. Clarabel has "
        "KᵀK as its quadratic term, and at p = 1 one problem for each output: the fastest general "
        "forms that we found. The last row of each group shows what "
        "Clarabel does once the problem is rewritten by hand with the tridiagonal K⁻¹, which only "
        "a few kernels have, and only in one dimension.",
        ["p", "solver", "seconds", "relative gap", "rows kept", "times lmv's"],
        rows,
    )


def large_fit(size, target):
    x, y = sample(size, target)
    model = GroupLassoRegressor(KERNEL, alpha_ratio=0.01, tol=GAP)
    seconds, _ = timed(lambda: model.fit(x, y), repeats=2)
    return seconds, model.gap_ / model.objective_, len(model.support_)


def million_points():
    rows = []
    for target in ("sparse", "sines"):
        times = []
        for size in (100_000, 1_000_000):
            (seconds, gap, kept), peak = isolated(large_fit, size, target)
            times.append(seconds)
            rows.append(
                [target, f"{size:,}", f"{seconds:.2f}", f"{gap:.0e}", kept, f"{peak:.2f}", ""]
            )
        rows[-1][-1] = f"{times[1] / times[0]:.1f}"
    return Section(
        "Group lasso on a million points",
        f"Unsorted uniform points on (0, 1), {OUTPUTS} outputs with noise of 0.1, "
        "`Exponential(0.2)`, p = 2, an intercept and α = α_max / 100, on one thread. The target is "
        "ten bumps of the kernel, or sines, which need more rows. Memory is the peak of the whole "
        "process, with the data and the peers' imports.",
        ["target", "points", "seconds", "relative gap", "rows kept", "GB", "growth"],
        rows,
    )


def temperatures(data):
    method = (
        "Mean temperatures on 365 days at 35 Canadian stations (Ramsay and Silverman), with "
        "x = (day − ½) / 365, `Exponential(1)`, p = 2, α = 1 and no intercept, on one thread."
    )
    rows = []
    if data is None:
        method += " Left out: no folder of data sets was given."
    else:
        table = np.loadtxt(data / "canadian_temp.csv", delimiter=",", skiprows=1)
        model = GroupLassoRegressor(Exponential(1), alpha=1, fit_intercept=False)
        seconds, _ = timed(lambda: model.fit((table[:, :1] - 0.5) / 365, table[:, 1:]))
        rows = [
            [f"{model.objective_:.5f}", f"{model.gap_:.0e}", len(model.support_), f"{seconds:.3g}"]
        ]
    return Section(
        "Group lasso on temperatures", method, ["objective", "gap", "rows kept", "seconds"], rows
    )


def run(data: Path | None) -> list[Section]:
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore")  # the table says which peers did not converge
        return [against_peers(), million_points(), temperatures(data)]


if __name__ == "__main__":
    main(run)
