"""The inputs and the kernel of a group lasso, which all its fits on one X share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.banach.selection.scales import with_median_scales
from lmv.errors import InputError
from lmv.estimators.gaps import Filler
from lmv.estimators.targets import as_targets
from lmv.inputs.encoder import Encoder
from lmv.kernels import Kernel, OperatorKernel
from lmv.linalg.cache import Cache

_WARM_PROBLEMS = 32  # enough for the folds of a few settings that share a path

AnyKernel = Kernel | OperatorKernel


@dataclass(frozen=True, eq=False)
class LassoInputs:
    inputs: Array
    encoder: Encoder
    kernel: AnyKernel
    """With the median scales in place of each open one."""
    filler: Filler
    cache: Cache = field(default_factory=lambda: Cache(_WARM_PROBLEMS))


def label_table(prepared: LassoInputs, y: Any) -> Array:
    return as_targets(y, len(prepared.inputs)).reshape(len(prepared.inputs), -1)


def with_scalars(kernel: AnyKernel, change: Any) -> Any:
    return change(kernel, None) if isinstance(kernel, Kernel) else kernel.with_scalars(change)


def tried(kernel: Kernel, inputs: Array) -> Kernel:
    """Resolved, and tried on the outermost points, since a user's own may check nothing."""
    if kernel.interval:
        low, high = kernel.interval
        if inputs.shape[1] != 1 or inputs.min() < low or inputs.max() > high:
            raise InputError(
                f"{kernel!r} takes one input column from {low:g} to {high:g}, not "
                f"{inputs.shape[1]} from {inputs.min():g} to {inputs.max():g}. Give a `domain` "
                "that covers them, or another kernel."
            )
    kernel = with_median_scales(kernel, inputs)
    kernel(inputs[np.union1d(inputs.argmin(axis=0), inputs.argmax(axis=0))])
    return kernel
