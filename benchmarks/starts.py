"""The cost of one start, beside SciPy's L-BFGS-B on the full problem."""

import json
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import lmv
from benchmarks.harness import Section, main, timed
from lmv.hilbert.reduction import Objective
from lmv.hilbert.solvers.starts import first_betas
from lmv.starts import StartDesign

CASES = Path(__file__).parents[1] / "tests" / "cases"
STARTS = 1024
PEER_STARTS = 16
TIGHT = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 50_000, "maxfun": 50_000}


def outlier_cases():
    return json.loads((CASES / "outliers.json").read_text())


def outlier_blocks(case):
    """The keywords of `Problem.from_blocks` for a case, whose first points are labelled."""
    distances = cdist(case["points"], case["points"])
    weights = np.exp(-(distances**2) / (2 * 0.08**2))
    return {
        "gram": np.exp(-distances / 0.3),
        "manifold": np.diag(weights.sum(axis=1)) - weights,
        "dims": [1] * len(distances),
        "labels": [[y] for y in case["labels"]] + [None] * (len(distances) - len(case["labels"])),
        "loss": "exp_squared",
        "gamma_a": case["gamma_a"],
        "gamma_i": case["gamma_i"],
    }


def full_objective(blocks, y):
    """I(a) and its exact gradient, by three products with a matrix."""
    gram, gamma_a = blocks["gram"], blocks["gamma_a"]
    manifold = blocks["gamma_i"] * blocks["manifold"]

    def evaluate(a):
        f = gram @ a
        r, pull = f[: len(y)] - y, gamma_a * a + manifold @ f
        bell = np.exp(-(r**2))
        value = 1 - bell.mean() + f @ pull
        pull[: len(y)] += r * bell / len(y)
        return value, 2 * (gram @ pull)

    return evaluate


def peer(blocks, options):
    """L-BFGS-B's seconds a start and median residual, from the first of lmv's own starts."""
    problem = lmv.Problem.from_blocks(**blocks)
    betas = first_betas(
        Objective(problem.reduction, problem.labels), range(PEER_STARTS), StartDesign()
    )
    firsts = [problem.reduction.lift(beta) for beta in betas]
    evaluate = full_objective(blocks, problem.labels.values)
    seconds, ends = timed(
        lambda: [
            minimize(evaluate, a, jac=True, method="L-BFGS-B", options=options) for a in firsts
        ]
    )
    residual = np.median([problem.residual(end.x) for end in ends])
    return seconds / PEER_STARTS, residual, min(end.fun for end in ends)


def run(data):
    case = outlier_cases()[2]
    blocks = outlier_blocks(case)
    seconds, found = timed(lambda: lmv.solve(lmv.Problem.from_blocks(**blocks), STARTS), repeats=7)
    ours = seconds / STARTS

    def row(name, seconds, residual, best):
        excess = f"{abs(best - case['objective']):.0e}"
        return [
            name,
            f"{1e3 * seconds:.3g}",
            f"{residual:.0e}",
            excess,
            f"{seconds / ours:,.0f}",
        ]

    tight = peer(blocks, TIGHT)
    rows = [
        row("lmv", ours, np.median(found.starts.residual), found.objective),
        row("L-BFGS-B, until it stalls", *tight),
        row("L-BFGS-B, default tolerances", *peer(blocks, {})),
    ]
    method = (
        "`exp_squared` on 200 points with a graph and 20 labels, some of them outliers: 16 local "
        f"minima. lmv runs {STARTS:,} starts, and its time includes checking the input and the "
        "reduction. SciPy's L-BFGS-B minimises over all 200 coefficients with exact gradients, "
        f"from the first {PEER_STARTS} of lmv's own starts. Run until it stalls, it comes closest "
        "to lmv's accuracy. One thread each."
    )
    header = ["solver", "ms a start", "median residual", "best's error", "times lmv's"]
    return [Section("The cost of a start", method, header, rows)]


if __name__ == "__main__":
    main(run)
