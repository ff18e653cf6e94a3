"""The method of multipliers with Newton steps, for a sum of convex terms of affine images.

Each term is replaced by its Moreau envelope, which is smooth. Newton steps minimise the sum, the
envelopes' gradients become the next multipliers, and the envelopes are tightened.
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
STEPS = 60
_TIGHTEN = 0.2
_PATIENCE = 3
_NEAR = 1e-9  # below this error, a settled round that does not halve it has met rounding
_FAST = 30  # while a round divides the error by this, the envelopes are tight enough
_NOISE = 1e-12  # of the terms' size: a gain that rounding can explain
_DAMPING = 1e-4  # the most; more would pass for convergence


class Response(NamedTuple):
    """An envelope at one image."""

    slope: Array
    """Its gradient, which is a subgradient of the term at `point`."""
    point: Array
    diagonal: Array
    normal: Array
    """The Hessian of a row is diag(diagonal) − normal normalᵀ."""
    secant: Array
    """A curvature at which a Newton step would not overshoot the nearest kink."""
    width: float
    pairs: Array | None = None
    """For complex entries, the 2×2 blocks that the Hessian has besides."""


Term = Callable[[Array, Array, float], Response]
"""From an image, its multiplier and a relative width that starts near 1 and falls."""


def norm_term(space: RealSpace, weight: float, size: float) -> Term:
    """weight · Σ ‖row‖_p, for rows of about this size."""

    def respond(image: Array, multiplier: Array, width: float) -> Response:
        width *= size / weight
        rows = (image / width + multiplier) / weight
        parts = space.project(rows)
        reach = space.norms(rows)[:, None]
        if space.p == 1:
            reach = space.hills(rows).repeat(1 + space.by_modulus, axis=1)
        return Response(
            weight * parts.inside,
            weight * width * parts.excess,
            parts.diagonal / width,
            parts.normal / np.sqrt(width),
            1 / (width * np.maximum(reach, 1)),
            width,
            None if parts.pairs is None else parts.pairs / width,
        )

    return respond


class ConvexSum(ABC):
    """A problem for `minimise`."""

    terms: list[Term]

    @abstractmethod
    def images(self, x: Array) -> list[Array]:
        """Each term's argument."""

    def moves(self, step: Array) -> list[Array]:
        """How a step changes the images. The default is for images that are linear."""
        return self.images(step)

    @abstractmethod
    def newton(self, responses: list[Response], damping: float) -> Array:
        """The Newton step, with this share of each secant added to the curvature."""

    @abstractmethod
    def error(self, x: Array, responses: list[Response]) -> float:
        """A relative duality gap."""


def minimise(
    problem: ConvexSum, x: Array, multipliers: list[Array], accuracy: float, width: float
) -> tuple[Array, list[Response]]:
    """The best point met on the way to this accuracy, with the terms' responses there."""
    least, last, idle, damping = np.inf, np.inf, 0, _DAMPING
    widths = np.full(len(multipliers), width)
    for _ in range(ROUNDS):
        envelopes = _Envelopes(problem, multipliers, widths)
        x, responses, damping, end = envelopes.descend(x, damping)
        error = problem.error(x, responses)
        multipliers = [response.slope for response in responses]
        if not error >= least:
            best = x, responses
        if error <= least / 2:
            idle = 0
        elif end is not _End.SETTLED or least < _NEAR:
            idle += 1 if end is _End.STEPS else 2  # a long round may yet be getting somewhere
        least = min(least, error)
        if error <= accuracy or idle >= 2 * _PATIENCE:
            break
        if end is not _End.STEPS and error > last / _FAST:
            # A term that is tighter than it needs to be only slows the Newton steps.
            each = zip(responses, problem.images(x), strict=True)
            slack = np.array([np.abs(r.slope * (image - r.point)).sum() for r, image in each])
            widths = np.where(slack >= 0.1 * slack.max(), _TIGHTEN, 1) * widths
        last = error
    return best


class _End(Enum):
    SETTLED = auto()
    ROUNDING = auto()
    STEPS = auto()


class _Envelopes:
    """The smooth problem of one round."""

    def __init__(self, problem: ConvexSum, multipliers: list[Array], widths: Array) -> None:
        self.problem, self.multipliers, self.widths = problem, multipliers, widths

    def respond(self, images: list[Array]) -> list[Response]:
        each = zip(self.problem.terms, images, self.multipliers, self.widths, strict=True)
        return [term(image, multiplier, width) for term, image, multiplier, width in each]

    def descend(self, x: Array, damping: float) -> tuple[Array, list[Response], float, _End]:
        """Newton steps, until what they could gain is small beside the multipliers' change."""
        images = self.problem.images(x)
        responses, least, idle = self.respond(images), np.inf, 0
        for _ in range(STEPS):
            step = self.problem.newton(responses, damping)
            moves = self.problem.moves(step)
            gain = -_rate(responses, moves)
            scale = sum(np.abs(r.slope * i).sum() for r, i in zip(responses, images, strict=True))
            stalled = least / 2 < gain < _NOISE * scale
            idle, least = idle + stalled, min(least, gain)
            noise = not gain > 0 or idle >= _PATIENCE
            if noise or (found := self._search(images, moves, gain, scale)) is None:
                return x, responses, damping, _End.ROUNDING
            length, images, responses = found
            x = x + length * step
            # As in Levenberg–Marquardt: a full step earns less damping, and a tiny one more.
            damping *= 0.1 if length > 0.8 else 1 if length > 0.01 else 4
            damping = min(max(damping, 1e-14), _DAMPING)
            if gain <= 0.1 * self._change(responses):
                return x, responses, damping, _End.SETTLED
        return x, responses, damping, _End.STEPS

    def _change(self, responses: list[Response]) -> float:
        each = zip(responses, self.multipliers, strict=True)
        return float(sum(r.width * np.sum((r.slope - multiplier) ** 2) for r, multiplier in each))

    def _search(
        self, images: list[Array], moves: list[Array], gain: float, scale: float
    ) -> tuple[float, list[Array], list[Response]] | None:
        """A length at which the slope along the step is near 0, or None if rounding hides it."""
        # Only a slope of at most 0 shows descent, but near the end a full step may just overshoot.
        found, most, aim = [], 0.1 * gain * (gain < 1e-6 * scale), -0.05 * gain

        def rate(length: float) -> float:
            if not length:
                return -gain - aim
            ahead = [image + length * move for image, move in zip(images, moves, strict=True)]
            responses = self.respond(ahead)
            value = _rate(responses, moves)
            if -0.5 * gain <= value <= most or (length == 1 and value < 0):
                found.append((length, ahead, responses))
                return 0.0
            return value - aim

        brentq(rate, 0, 1, xtol=1e-18, maxiter=60, disp=False)
        return found[-1] if found else None


def _rate(responses: list[Response], moves: list[Array]) -> float:
    return float(sum(np.vdot(r.slope, move) for r, move in zip(responses, moves, strict=True)))
