"""The losses V(y, z), one small class each."""

from lmv.losses.base import LOSS, LOSSES, ConvexLoss, Loss, as_loss, is_proximal
from lmv.losses.differences import ExpSquared, Huber, Quantile, Squared
from lmv.losses.margins import Hinge, LeakyHockeyStick, Logistic, Sigmoid, SigmoidDifference

__all__ = [
    "LOSS",
    "LOSSES",
    "ConvexLoss",
    "ExpSquared",
    "Hinge",
    "Huber",
    "LeakyHockeyStick",
    "Logistic",
    "Loss",
    "Quantile",
    "Sigmoid",
    "SigmoidDifference",
    "Squared",
    "as_loss",
    "is_proximal",
]
