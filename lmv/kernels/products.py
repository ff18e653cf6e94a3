"""Products with a kernel's matrix, in O(m) where each of its terms has a form on a line."""

import numpy as np

from lmv.arrays import Array
from lmv.kernels.base import Kernel
from lmv.linalg.line import LineGram
from lmv.linalg.points import PointGram
from lmv.progress import blocks

_FEW = 32  # points or centres up to which the matrix costs less than sorting them


def on_line(kernel: Kernel, points: Array) -> bool:
    """Whether this kernel has O(m) products on these points, which are given as rows."""
    return points.shape[1] == 1 and all(term.line_form(points[:0], 1) for _, term in kernel.terms())


def gram_on(kernel: Kernel, points: Array) -> PointGram:
    """K as the fastest operator that the kernel allows. Points on a line come in rising order."""
    terms = kernel.terms() if points.shape[1] == 1 else []
    forms = [form for weight, term in terms if (form := term.line_form(points, weight))]
    if forms and len(forms) == len(terms):
        return LineGram(kernel.matrix, points, forms)
    return PointGram(kernel.matrix, points)


def product(kernel: Kernel, x: Array, centres: Array, coef: Array) -> Array:
    """k(x, centres) @ coef, in memory that is linear in the points. They may be in any order."""
    if min(len(x), len(centres)) > _FEW and on_line(kernel, x):
        points = np.concatenate([x, centres])
        order = np.argsort(points[:, 0], kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        return gram_on(kernel, points[order]).expand(place[len(x) :], coef)[place[: len(x)]]
    values = np.zeros((len(x), coef.shape[1]))
    for part in blocks(len(x), len(centres), "Predicting"):
        values[part] = kernel.matrix(x[part], centres) @ coef
    return values
