"""The p-norms of rows, and the projection on the unit ball of the dual norm."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array
from lmv.linalg.pairs import along_moduli, moduli
from lmv.rules import Rule, is_number, one_of

_INFINITE = one_of("inf") | Rule(lambda p: isinstance(p, Real) and p == math.inf, "infinity")
EXPONENT = Rule(lambda p: is_number(p) and p >= 1, "a number of at least 1") | _INFINITE

_STEPS = 100  # more than a bisection needs to reach rounding


def as_exponent(p: Any) -> float:
    return float(EXPONENT.check("p", p))


def conjugate_exponent(p: float) -> float:
    """The q with 1/p + 1/q = 1."""
    return math.inf if p == 1 else 1 + 1 / (p - 1)


def row_norms(rows: Array, p: float) -> Array:
    """‖row‖_p along the last axis, with no overflow at a large p."""
    if p == 2 and rows.dtype.kind != "c":
        return np.asarray(np.sqrt(np.einsum("...j,...j->...", rows, rows)))
    sizes = np.abs(rows)
    if p == 1:
        return np.asarray(sizes.sum(axis=-1))
    largest: Array = sizes.max(axis=-1)
    if p == math.inf:
        return largest
    sizes /= np.where(largest > 0, largest, 1)[..., None]
    return np.asarray(largest * (sizes**p).sum(axis=-1) ** (1 / p))


class Projection(NamedTuple):
    """Rows split as `inside + excess`. The derivative of a row of `inside` is diag − n nᵀ."""

    inside: Array
    excess: Array
    diagonal: Array
    normal: Array
    pairs: Array | None = None
    """For complex entries, the 2×2 blocks that the derivative has besides."""


def project(rows: Array, p: float, by_modulus: bool = False) -> Projection:
    """Each row's nearest point in the unit q-ball. The excess is the prox of the p-norm."""
    if by_modulus:
        sizes = moduli(rows)
        real = project(sizes, p)
        phases = rows / np.where(sizes > 0, sizes, 1).repeat(2, axis=-1)
        inside, diagonal, pairs = along_moduli(rows, real.inside, real.diagonal)
        excess, normal = (phases * part.repeat(2, axis=-1) for part in (real.excess, real.normal))
        return Projection(inside, excess, diagonal, normal, pairs)
    q = conjugate_exponent(p)
    if p == 1:
        inside = np.clip(rows, -1, 1)
        return Projection(inside, rows - inside, 1.0 * (inside == rows), np.zeros_like(rows))
    if p == 2:
        length = np.maximum(row_norms(rows, 2), 1)[:, None]
        inside = rows / length
        diagonal = np.ones_like(rows) / length
        return Projection(
            inside, inside * (length - 1), diagonal, inside * ((length > 1) / length**0.5)
        )
    result = Projection(rows.copy(), np.zeros_like(rows), np.ones_like(rows), np.zeros_like(rows))
    outside = row_norms(rows, q) > 1
    if outside.any():
        sizes = np.abs(rows[outside])
        signs = np.sign(rows[outside])
        inside, excess, diagonal, normal, _ = (
            _on_simplex(sizes) if q == 1 else _on_sphere(sizes, p, q)
        )
        length = np.sqrt((diagonal * normal**2).sum(axis=1, keepdims=True))
        result.inside[outside] = signs * inside
        result.excess[outside] = signs * excess
        result.diagonal[outside] = diagonal
        result.normal[outside] = signs * diagonal * normal / np.maximum(length, 1e-300)
    return result


def _on_simplex(sizes: Array) -> Projection:
    """The projection of non-negative rows on the unit 1-ball, by soft thresholding."""
    sums = np.cumsum(-np.sort(-sizes, axis=1), axis=1)
    level = ((sums - 1) / np.arange(1, sizes.shape[1] + 1)).max(axis=1, keepdims=True)
    excess = np.minimum(sizes, np.maximum(level, 0))
    return Projection(sizes - excess, excess, 1.0 * (sizes >= level), np.ones_like(sizes))


def _on_sphere(sizes: Array, p: float, q: float) -> Projection:
    """The projection of non-negative rows on the unit q-sphere.

    It solves x + λ x^(q−1) = size with Σ x^q = 1, by Newton steps on log λ within a bracket. The
    unknowns are the logarithms of the shares x^q, which stay in range for every p.
    """
    logs = np.log(np.maximum(sizes, 1e-150))
    p_norms = row_norms(sizes, p)[:, None]
    log_multiplier = np.log(p_norms * np.maximum(1 - 1 / row_norms(sizes, q)[:, None], 1e-16))
    low = np.log(p_norms) - 45
    high = np.log(p_norms)
    log_shares = np.full_like(sizes, np.inf)
    for _ in range(_STEPS):
        log_shares, excess_share = _log_shares(logs, log_multiplier, log_shares, p, q)
        top = log_shares.max(axis=1, keepdims=True)
        weights = np.exp(log_shares - top)
        total = weights.sum(axis=1, keepdims=True)
        residual = top + np.log(total)
        # The weights become the residual's derivatives by the logarithms of the sizes.
        weights /= total * ((1 - excess_share) / q + excess_share / p)
        step = residual / np.maximum((weights * excess_share).sum(axis=1, keepdims=True), 1e-200)
        rounding = 1e-15 * (weights * (1 + np.abs(logs))).sum(axis=1, keepdims=True)
        done = (np.abs(residual) < rounding) | (high - low < 1e-14)
        if done.all():
            break
        low = np.where(residual > 0, log_multiplier, low)
        high = np.where(residual > 0, high, log_multiplier)
        step = np.where(np.abs(step) < 0.9, np.log1p(np.maximum(step, -0.9)), step)
        proposal = log_multiplier + step
        proposal = np.where((low < proposal) & (proposal < high), proposal, (low + high) / 2)
        log_multiplier = np.where(done, log_multiplier, proposal)
    inside = np.exp((log_shares - residual) / q)
    excess = sizes * excess_share
    diagonal = (1 - excess_share) / q / ((1 - excess_share) / q + excess_share / p)
    return Projection(inside, excess, diagonal, np.exp((log_shares - top) / p))


def _log_shares(
    logs: Array, log_multiplier: Array, start: Array, p: float, q: float
) -> tuple[Array, Array]:
    """The s with exp(s/q) + λ exp(s/p) = size, and the second term's share of the size.

    The sum's logarithm is convex in s, so Newton's method converges from any start.
    """
    most = np.minimum(q * logs, p * (logs - log_multiplier))
    log_shares = np.minimum(start, most)
    rest = log_multiplier - logs
    for _ in range(_STEPS):
        first = np.exp(log_shares / q - logs)
        second = np.exp(log_shares / p + rest)
        total = first + second + 1e-280
        residual = np.log(total)
        step = residual * total / (first / q + second / p + 1e-300)
        log_shares = np.minimum(log_shares - step, most)
        if np.abs(residual).max() < 1e-9:  # the step just taken has squared this residual
            break
    first = np.exp(log_shares / q - logs)
    second = np.exp(log_shares / p + rest)
    return log_shares, second / (first + second)
