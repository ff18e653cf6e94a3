"""How long a proof of the global minimum takes, and how large a problem it closes."""

import numpy as np

import lmv
from benchmarks.harness import Section, main, timed
from benchmarks.starts import outlier_blocks, outlier_cases


def drawn(labels, loss="exp_squared", outputs=1):
    """A smooth function on 300 random points. A quarter of its noisy labels are outliers."""
    rng = np.random.default_rng(labels)
    x = rng.random((300, 2))
    y = np.sin(5 * x[:labels, :1] + 3 * x[:labels, 1:] + np.arange(outputs))
    y += 0.1 * rng.normal(size=y.shape)
    y[::4] += 2.5 * rng.normal(size=y[::4].shape)
    blocks = outlier_blocks({"points": x, "labels": [], "gamma_a": 1e-3, "gamma_i": 1e-4})
    return blocks | {
        "gram": np.kron(blocks["gram"], 0.5 + 0.5 * np.eye(outputs)),
        "manifold": np.kron(blocks["manifold"], np.eye(outputs)),
        "dims": [outputs] * len(x),
        "labels": [*(np.sign(y) if loss == "sigmoid" else y), *[None] * (len(x) - labels)],
        "loss": loss,
    }


def row(name, blocks):
    problem = lmv.Problem.from_blocks(**blocks)
    seconds, found = timed(lambda: lmv.solve(problem, certify=True), repeats=1)
    labels = problem.labels
    return [
        name,
        f"{labels.count} × {labels.size // labels.count}",
        f"{found.objective:.8f}",
        f"{found.gap:.0e}",
        "yes" if found.certified else "no",
        f"{seconds:.2f}",
    ]


def run(data):
    rows = [row("reference, `exp_squared`", outlier_blocks(case)) for case in outlier_cases()]
    rows += [row("drawn, `exp_squared`", drawn(labels)) for labels in (60, 80, 100, 150)]
    rows += [row("drawn, `exp_squared`", drawn(30, outputs=2))]
    rows += [row("drawn, `sigmoid`", drawn(60, "sigmoid"))]
    method = (
        "`lmv.solve(problem, certify=True)` with 64 starts and the default budget, on one thread. "
        "A minimum is certified when its gap to the proved lower bound is at most 1e-6 of it. The "
        "reference problems are those of `tests/cases/outliers.json`. The drawn ones have 300 "
        "points, the same kernel and graph, and an outlier at every fourth label; each size is one "
        "draw, and the difficulty varies widely between draws. No peer is run."
    )
    header = ["problem", "labels × outputs", "objective", "gap", "certified", "seconds"]
    return [Section("Proofs of the global minimum", method, header, rows)]


if __name__ == "__main__":
    main(run)
