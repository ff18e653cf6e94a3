"""The method of multipliers with Newton steps, for a sum of convex terms of affine images.

Each term is replaced by its Moreau envelope, which is smooth. Newton steps minimise the sum, the
envelopes' gradients become the next multipliers, and the smoothing is reduced.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from lmv.arrays import Array
from lmv.banach.real import RealSpace

ROUNDS = 60
"""The most updates of the multipliers."""
STEPS = 60
"""The most Newton steps between two updates."""
_SMOOTHING_FACTOR = 0.2
_STALL_LIMIT = 3
_SMALL_ERROR = 1e-9  # below this error, a converged round that does not halve it has met rounding
_FAST_RATE = 30  # while a round divides the error by this, the smoothing is small enough
_ROUNDING = 1e-12  # rounding can explain a decrement of this share of the terms' size
_MOST_DAMPING = 1e-4  # with more, short steps would pass for convergence


class MoreauEnvelope(NamedTuple):
    """The derivatives of a term's envelope at one image."""

    gradient: Array
    """It is also a subgradient of the term itself at `prox`."""
    prox: Array
    diagonal: Array
    normal: Array
    """The Hessian of a row is diag(diagonal) − normal normalᵀ."""
    secant: Array
    """A curvature at which a Newton step would not overshoot the nearest kink."""
    smoothing: float
    """The envelope's parameter, in the term's units."""
    pairs: Array | None = None
    """For complex entries, the 2×2 blocks that the Hessian has besides."""


Term = Callable[[Array, Array, float], MoreauEnvelope]
"""A term takes an image, its multiplier, and a relative smoothing that starts near 1 and falls."""


def norm_term(space: RealSpace, weight: float, size: float) -> Term:
    """The term weight · Σ ‖row‖_p, for rows of about this size."""

    def envelope(image: Array, multiplier: Array, smoothing: float) -> MoreauEnvelope:
        smoothing *= size / weight
        rows = (image / smoothing + multiplier) / weight
        projection = space.project(rows)
        if space.p == 1:
            group_sizes = space.group_dual_norms(rows).repeat(1 + space.by_modulus, axis=1)
        else:
            group_sizes = space.norms(rows)[:, None]
        return MoreauEnvelope(
            gradient=weight * projection.inside,
            prox=weight * smoothing * projection.excess,
            diagonal=projection.diagonal / smoothing,
            normal=projection.normal / np.sqrt(smoothing),
            secant=1 / (smoothing * np.maximum(group_sizes, 1)),
            smoothing=smoothing,
            pairs=None if projection.pairs is None else projection.pairs / smoothing,
        )

    return envelope


class ConvexSum(ABC):
    """A sum of convex terms, each of an affine image of the unknowns x, for `minimise`."""

    terms: list[Term]

    @abstractmethod
    def images(self, x: Array) -> list[Array]:
        """The argument of each term at x."""

    def moves(self, step: Array) -> list[Array]:
        """How a step changes the images. The default is for images that are linear."""
        return self.images(step)

    @abstractmethod
    def newton(self, envelopes: list[MoreauEnvelope], damping: float) -> Array:
        """The Newton step, with this share of each secant added to the curvature."""

    @abstractmethod
    def error(self, x: Array, envelopes: list[MoreauEnvelope]) -> float:
        """The relative duality gap, with the envelopes' gradients as the dual point."""


def minimise(
    problem: ConvexSum, x: Array, multipliers: list[Array], accuracy: float, smoothing: float
) -> tuple[Array, list[MoreauEnvelope]]:
    """The best point met on the way to this accuracy, with the terms' envelopes there."""
    least_error = last_error = np.inf
    half_stalls = 0
    damping = _MOST_DAMPING
    smoothings = np.full(len(multipliers), smoothing)
    for _ in range(ROUNDS):
        lagrangian = _AugmentedLagrangian(problem, multipliers, smoothings)
        x, envelopes, damping, stop = lagrangian.minimise(x, damping)
        error = problem.error(x, envelopes)
        multipliers = [envelope.gradient for envelope in envelopes]
        if not error >= least_error:
            best = x, envelopes
        if error <= least_error / 2:
            half_stalls = 0
        elif stop is _NewtonStop.STEP_LIMIT:  # such a round may yet be getting somewhere
            half_stalls += 1
        elif stop is _NewtonStop.ROUNDING or least_error < _SMALL_ERROR:
            half_stalls += 2
        least_error = min(least_error, error)
        if error <= accuracy or half_stalls >= 2 * _STALL_LIMIT:
            break
        if stop is not _NewtonStop.STEP_LIMIT and error > last_error / _FAST_RATE:
            # Less smoothing slows the Newton steps, so only the terms that hold up the gap get it.
            terms = zip(envelopes, problem.images(x), strict=True)
            slack = np.array([np.abs(e.gradient * (image - e.prox)).sum() for e, image in terms])
            smoothings = np.where(slack >= 0.1 * slack.max(), _SMOOTHING_FACTOR, 1) * smoothings
        last_error = error
    return best


class _NewtonStop(Enum):
    """Why the Newton steps of a round ended."""

    CONVERGED = auto()
    ROUNDING = auto()
    STEP_LIMIT = auto()


class _NewtonResult(NamedTuple):
    x: Array
    envelopes: list[MoreauEnvelope]
    damping: float
    stop: _NewtonStop


class _AcceptedStep(NamedTuple):
    length: float
    images: list[Array]
    envelopes: list[MoreauEnvelope]


class _AugmentedLagrangian:
    """The smooth problem of one round, which is the sum of the terms' envelopes."""

    def __init__(self, problem: ConvexSum, multipliers: list[Array], smoothings: Array) -> None:
        self.problem = problem
        self.multipliers = multipliers
        self.smoothings = smoothings

    def envelopes(self, images: list[Array]) -> list[MoreauEnvelope]:
        terms = zip(self.problem.terms, images, self.multipliers, self.smoothings, strict=True)
        return [term(image, multiplier, smoothing) for term, image, multiplier, smoothing in terms]

    def minimise(self, x: Array, damping: float) -> _NewtonResult:
        """Take Newton steps until their decrement is small beside the multipliers' change."""
        images = self.problem.images(x)
        envelopes = self.envelopes(images)
        least_decrement = np.inf
        stalls = 0
        for _ in range(STEPS):
            step = self.problem.newton(envelopes, damping)
            moves = self.problem.moves(step)
            decrement = -_directional_derivative(envelopes, moves)
            terms = zip(envelopes, images, strict=True)
            scale = sum(np.abs(envelope.gradient * image).sum() for envelope, image in terms)
            if least_decrement / 2 < decrement < _ROUNDING * scale:
                stalls += 1
            least_decrement = min(least_decrement, decrement)
            descends = decrement > 0 and stalls < _STALL_LIMIT
            accepted = self._line_search(images, moves, decrement, scale) if descends else None
            if accepted is None:
                return _NewtonResult(x, envelopes, damping, _NewtonStop.ROUNDING)
            length, images, envelopes = accepted
            x = x + length * step
            # As in Levenberg–Marquardt: a full step earns less damping, and a tiny one more.
            damping *= 0.1 if length > 0.8 else 1 if length > 0.01 else 4
            damping = min(max(damping, 1e-14), _MOST_DAMPING)
            if decrement <= 0.1 * self._multiplier_change(envelopes):
                return _NewtonResult(x, envelopes, damping, _NewtonStop.CONVERGED)
        return _NewtonResult(x, envelopes, damping, _NewtonStop.STEP_LIMIT)

    def _multiplier_change(self, envelopes: list[MoreauEnvelope]) -> float:
        """The squared distance to the next multipliers, with each term's smoothing as a weight."""
        terms = zip(envelopes, self.multipliers, strict=True)
        return float(sum(e.smoothing * np.sum((e.gradient - old) ** 2) for e, old in terms))

    def _line_search(
        self, images: list[Array], moves: list[Array], decrement: float, scale: float
    ) -> _AcceptedStep | None:
        """A length at which the slope along the step is near 0, or None if rounding hides it."""
        # Only a slope of at most 0 shows descent, but near the end a full step may just overshoot.
        largest_slope = 0.1 * decrement * (decrement < 1e-6 * scale)
        target_slope = -0.05 * decrement
        accepted = []

        def slope_above_target(length: float) -> float:
            """An acceptable length gives exactly 0, which ends the search for a root."""
            if not length:
                return -decrement - target_slope
            moved = [image + length * move for image, move in zip(images, moves, strict=True)]
            envelopes = self.envelopes(moved)
            slope = _directional_derivative(envelopes, moves)
            if -0.5 * decrement <= slope <= largest_slope or (length == 1 and slope < 0):
                accepted.append(_AcceptedStep(length, moved, envelopes))
                return 0.0
            return slope - target_slope

        brentq(slope_above_target, 0, 1, xtol=1e-18, maxiter=60, disp=False)
        return accepted[-1] if accepted else None


def _directional_derivative(envelopes: list[MoreauEnvelope], moves: list[Array]) -> float:
    return float(sum(np.vdot(e.gradient, move) for e, move in zip(envelopes, moves, strict=True)))
