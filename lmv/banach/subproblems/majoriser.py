"""A smooth loss near some values, as weighted least squares."""

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import LassoProblem

LEAST_DAMPING = 1e-4


def quadratic_majoriser(
    problem: LassoProblem, values: Array, damping: float = LEAST_DAMPING
) -> LassoProblem:
    """With the loss's slope at these values, and no weight below this share of the largest."""
    loss, cells, unit = problem.loss, problem.cells(values), sharpest(problem)
    slopes = problem.table(loss.gradient(problem.labels, cells))
    if loss.radial:  # the parabola about the label, which lies above a loss that levels off
        errors = problem.known * (values - problem.y)
        squares = np.vecdot(errors, errors)[:, None]
        weights = np.vecdot(slopes, errors)[:, None] / np.maximum(2 * squares, 1e-300)
        weights[squares == 0] = unit
    else:
        weights = problem.table(_bends(problem, cells))
    weights = np.maximum(weights, damping * unit)
    return problem.weighted(values - slopes / (2 * weights), weights)


def sharpest(problem: LassoProblem) -> float:
    """Half the loss's largest curvature, or a guess at it."""
    labels = problem.labels
    bound = np.max(problem.loss.curvature(labels, labels - np.inf, labels + np.inf)) / 2
    if not np.isfinite(bound):
        bound = np.abs([_bends(problem, labels), _bends(problem, 0 * labels)]).max()
    return float(bound) or 1.0


def _bends(problem: LassoProblem, cells: Array) -> Array:
    blocks = problem.loss.hessian(problem.labels, cells)
    return np.asarray(blocks.diagonal(axis1=-2, axis2=-1) / 2)
