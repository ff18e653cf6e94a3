"""Problems for the solvers' tests, and answers that owe nothing to the solvers."""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from lmv.hilbert.reduction import Reduction
from lmv.linalg import low_rank
from lmv.losses import Loss, as_loss


def random_blocks(seed, labelled, losses, gamma_a=1e-2, gamma_i=1e-3, widest=2, repeated=False):
    """Keywords of `from_blocks`: coupled outputs, a graph, outliers and a loss for each point."""
    rng = np.random.default_rng(seed)
    points = labelled + 4
    x = rng.random((points, 2))
    if repeated:
        x[1], x[-1] = x[0], x[2]
    dims = rng.integers(1, widest + 1, points)
    present = (np.arange(widest) < dims[:, None]).ravel()
    distances = cdist(x, x)
    weights = np.kron(np.exp(-(distances**2) / 0.05), np.eye(widest))[present][:, present]
    y = np.sin(4 * x[:, :1] + np.arange(widest)) + 0.2 * rng.normal(size=(points, widest))
    y += 2.5 * rng.normal(size=y.shape) * (rng.random((points, 1)) < 0.4)
    loss = [losses[j % len(losses)] for j in range(points)]
    y = np.where([[as_loss(one).margin] for one in loss], np.sign(y), y)
    return {
        "gram": np.kron(np.exp(-distances / 0.5), 0.5 + 0.5 * np.eye(widest))[present][:, present],
        "manifold": np.diag(weights.sum(axis=1)) - weights,
        "dims": dims,
        "labels": [y[j, : dims[j]] if j < labelled else None for j in range(points)],
        "loss": loss,
        "gamma_a": gamma_a,
        "gamma_i": gamma_i,
    }


def whitened(blocks):
    """Each labelled point's (loss, y, B), such that I = mean of V(y, B x) + ‖x‖²."""
    values, vectors = np.linalg.eigh(blocks["gram"])
    root = vectors * np.sqrt(np.maximum(values, 0))
    penalty = blocks["gamma_i"] * root.T @ blocks["manifold"] @ root
    values, vectors = np.linalg.eigh(penalty)
    rows = np.split(
        root @ vectors / np.sqrt(blocks["gamma_a"] + values), np.cumsum(blocks["dims"])[:-1]
    )
    terms = zip(blocks["loss"], blocks["labels"], rows, strict=True)
    return [(as_loss(loss), y, matrix) for loss, y, matrix in terms if y is not None]


def least_by_scipy(blocks, starts):
    """The least objective that BFGS reaches from fits to random subsets of the labels."""
    terms, rng = whitened(blocks), np.random.default_rng(0)
    seen, y = np.vstack([b for *_, b in terms]), np.concatenate([y for _, y, _ in terms])

    def objective(x):
        value = sum(loss.value(y, b @ x) for loss, y, b in terms) / len(terms)
        gradient = sum(loss.gradient(y, b @ x) @ b for loss, y, b in terms) / len(terms)
        return value + x @ x, gradient + 2 * x

    firsts = (np.linalg.lstsq(seen, y * (rng.random(len(y)) < 0.6))[0] for _ in range(starts))
    return min(minimize(objective, x, jac=True, tol=1e-7).fun for x in firsts)


def picks_of(blocks):
    """E, where no point has a combination matrix."""
    sizes = [0 if y is None else len(y) for y in blocks["labels"]]
    return block_diag(*[np.eye(d)[:k] for d, k in zip(blocks["dims"], sizes, strict=True)])


class LowRank(Reduction):
    """G = Φ Φᵀ as an operator that refuses to become a matrix. Its coefficients are Φᵀβ."""

    def __init__(self, features):
        super().__init__(
            low_rank.LowRank(len(features), features.__getitem__, np.eye(len(features.T)))
        )
        self.features = features

    def lift(self, beta):
        return beta @ self.features

    def matrix(self):
        raise AssertionError("a large problem must not form G")


def many_labels(size=2500):
    """Features of low rank, and noisy values for them."""
    rng = np.random.default_rng(0)
    x = rng.random((size, 1))
    return 10 * np.cos(x * np.arange(8) * 3), np.sin(7 * x[:, 0]) + 0.5 * rng.normal(size=size)


class Cauchy(Loss):
    """A user's loss, with nothing but a value and a gradient."""

    def value(self, y, z):
        return np.log1p(((z - y) ** 2).sum(axis=-1))

    def gradient(self, y, z):
        return 2 * (z - y) / (1 + ((z - y) ** 2).sum(axis=-1, keepdims=True))


class Huber(Loss):
    convex = True

    def value(self, y, z):
        r = np.abs(z - y)
        return np.where(r < 0.5, r**2, r - 0.25).sum(axis=-1)

    def gradient(self, y, z):
        return 2 * np.clip(z - y, -0.5, 0.5)
