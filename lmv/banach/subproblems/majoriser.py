"""A smooth loss near some values, as weighted least squares."""

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import LassoProblem

LEAST_DAMPING = 1e-4


def quadratic_majoriser(
    problem: LassoProblem, values: Array, damping: float = LEAST_DAMPING
) -> LassoProblem:
    """The weighted least squares that has the loss's gradient at these fitted values.

    For a radial loss that levels off, it lies above the loss. For any other it takes the loss's
    local curvature, and lies above only with enough damping. No weight is below `damping` times the
    `largest_weight`.
    """
    loss = problem.loss
    cells = problem.cells(values)
    largest = largest_weight(problem)
    slopes = problem.table(loss.gradient(problem.labels, cells))
    if loss.radial:  # the quadratic is centred on the label
        residuals = problem.known * (values - problem.y)
        squares = np.vecdot(residuals, residuals)[:, None]
        weights = np.vecdot(slopes, residuals)[:, None] / np.maximum(2 * squares, 1e-300)
        weights[squares == 0] = largest
    else:
        weights = problem.table(_half_curvatures(problem, cells))
    weights = np.maximum(weights, damping * largest)
    return problem.weighted(values - slopes / (2 * weights), weights)


def largest_weight(problem: LassoProblem) -> float:
    """Half the loss's largest curvature, or a guess at it if the loss declares no bound."""
    labels = problem.labels
    bound = np.max(problem.loss.curvature(labels, labels - np.inf, labels + np.inf)) / 2
    if not np.isfinite(bound):
        bound = np.abs([_half_curvatures(problem, z) for z in (labels, 0 * labels)]).max()
    return float(bound) or 1.0


def _half_curvatures(problem: LassoProblem, cells: Array) -> Array:
    """Half the diagonal of the loss's Hessian at these fitted values."""
    blocks = problem.loss.hessian(problem.labels, cells)
    return np.asarray(blocks.diagonal(axis1=-2, axis2=-1) / 2)
