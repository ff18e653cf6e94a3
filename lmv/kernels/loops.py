"""The entries of the hierarchical kernel and their pullbacks, as compiled loops.

With `lower`, a loop fills only the entries on and below the diagonal. A pullback turns the gradient
by those entries, the cotangent, into the gradient by the weights.
"""

import numpy as np

from lmv.arrays import Array, Indices
from lmv.linalg.compiled import compiled

_MATRIX = "f8[:, ::1]"
_VECTOR = "f8[::1]"

LEAST_DISTANCE = 1e-4
"""Its square is added to every squared distance. A bare root would magnify the rounding near 0."""

_ROUNDING = 1e-14  # the share of two squared norms within which their distance is rounding
_FAR = 80.0  # a distance at which both Matérn kernels are below rounding


@compiled(
    f"void({_MATRIX}, {_MATRIX}, {_VECTOR}, {_VECTOR}, f8, f8, b1, {_MATRIX}, {_MATRIX})",
)
def add_materns(
    total: Array,
    inner: Array,
    left_norms: Array,
    right_norms: Array,
    smooth: float,
    rough: float,
    lower: bool,
    smooth_values: Array,
    rough_values: Array,
) -> None:
    """Add smooth · (1 + s + s²/3) e^−s + rough · e^(−s/2), for the distances s.

    They follow from the `inner` products, which are overwritten, and the squared norms. With
    `lower`, the last two arrays receive the two kernels, and `inner` their sum's derivative by s².
    """
    for i in range(total.shape[0]):
        out = total[i]
        row = inner[i]
        halves = rough_values[i if lower else 0]
        left_norm = left_norms[i]
        size = i + 1 if lower else total.shape[1]
        # In one pass, each entry would be a long chain of steps that wait for each other.
        for j in range(size):
            square = (left_norm + right_norms[j]) * (1 - _ROUNDING) - 2 * row[j]
            row[j] = np.sqrt(min(max(square, 0.0), _FAR**2) + LEAST_DISTANCE**2)
        # A Taylor series and six squarings give e^(−s/2). A call of exp would not vectorise.
        for j in range(size):
            t = row[j] * (-1 / 128)
            half = 1 / 5040 + t * (1 / 40320 + t * (1 / 362880))
            half = 1 / 24 + t * (1 / 120 + t * (1 / 720 + t * half))
            halves[j] = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * half)))
        for j in range(size):
            s = row[j]
            half = halves[j]
            for _ in range(6):
                half *= half
            halves[j] = half
            out[j] += (smooth * (1 + s + s * s * (1 / 3)) * half + rough) * half
        if not lower:
            continue
        smooths = smooth_values[i]
        for j in range(size):
            s = row[j]
            decay = halves[j] ** 2
            smooths[j] = (1 + s + s * s * (1 / 3)) * decay
            slope = -smooth / 6 * (1 + s) * decay - rough * halves[j] / (4 * s)
            row[j] = slope if s > LEAST_DISTANCE else 0.0


@compiled(f"UniTuple(f8, 2)({_MATRIX}, {_MATRIX}, {_MATRIX}, {_MATRIX})")
def pull_materns(
    cotangent: Array, derivatives: Array, smooth_values: Array, rough_values: Array
) -> tuple[float, float]:
    """The gradient by the two amplitudes, for what `add_materns` left.

    `derivatives` becomes a matrix L for which zᵀL z is the gradient by the weight of any
    coordinate z in s². It is the Laplacian of the entries' gradients, folded into one triangle.
    """
    size = len(cotangent)
    degrees = np.zeros(size)
    by_smooth = 0.0
    by_rough = 0.0
    for i in range(size):
        weights = cotangent[i]
        row = derivatives[i]
        smooths = smooth_values[i]
        roughs = rough_values[i]
        row[i] = 0
        degree = 0.0
        for j in range(i + 1):
            by_smooth += weights[j] * smooths[j]
            by_rough += weights[j] * roughs[j]
            edge = weights[j] * row[j]
            degree += edge
            degrees[j] += edge
            row[j] = -2 * edge
        degrees[i] += degree
        for j in range(i + 1, size):
            row[j] = 0
    for i in range(size):
        derivatives[i, i] = degrees[i]
    return by_smooth, by_rough


@compiled(f"void({_MATRIX}, f8[:, :, ::1], f8[:, :, ::1], {_VECTOR}, {_VECTOR}, b1)")
def add_additive(
    total: Array, left: Array, right: Array, curves: Array, levels: Array, lower: bool
) -> None:
    """Add Σ_c curves_c (0.7 (1 + t) + 0.3 e^−t) e^−t + levels_c [equal values], for t = |r − r'|.

    Each column c has four rows: its ranks r, e^r, e^−r, and its values.
    """
    for i in range(total.shape[0]):
        out = total[i]
        for c in range(len(curves)):
            rank, up, down, value = left[c, 0, i], left[c, 1, i], left[c, 2, i], left[c, 3, i]
            ranks, ups, downs, values = right[c, 0], right[c, 1], right[c, 2], right[c, 3]
            smooth = 0.7 * curves[c]
            rough = 0.3 * curves[c]
            level = levels[c]
            for j in range(i + 1 if lower else total.shape[1]):
                decay = min(up * downs[j], down * ups[j])
                curve = (smooth + smooth * abs(rank - ranks[j]) + rough * decay) * decay
                out[j] += curve + (level if value == values[j] else 0.0)


@compiled(f"void({_MATRIX}, {_MATRIX}, {_MATRIX}, i8[::1], {_MATRIX}, {_VECTOR}, {_VECTOR})")
def sweep_additive(
    total: Array,
    left: Array,
    right: Array,
    order: Indices,
    coef: Array,
    curves: Array,
    levels: Array,
) -> None:
    """Add one column's matrix of `add_additive` times `coef`, with weights for each column of that.

    The kernel is a sum of products f(r) g(r') wherever r' ≤ r, and likewise above. So running sums
    over the centres give it in linear time. `order` sorts the centres and the rows together by
    value, and numbers the centres first.
    """
    centres = len(coef)
    for side in (1, -1):
        toward, away = (1, 2) if side == 1 else (2, 1)
        # The sums of coef · e^r', of coef · r' e^r', of coef · e^2r', and of coef at the last value
        plain, ranked, squared, equal = np.zeros((4, coef.shape[1]))
        last = np.inf
        for at in order[::side]:
            if at < centres:
                rank, grow, value = side * right[0, at], right[toward, at], right[3, at]
                kept = 1.0 if value == last else 0.0
                last = value
                weights = coef[at]
                for j in range(len(weights)):
                    plain[j] += grow * weights[j]
                    ranked[j] += rank * grow * weights[j]
                    squared[j] += grow * grow * weights[j]
                    equal[j] = kept * equal[j] + weights[j]
                continue
            row = at - centres
            rank, decay = side * left[0, row], left[away, row]
            is_equal = 1.0 if left[3, row] == last else 0.0
            out = total[row]
            for j in range(len(out)):
                curve = 0.7 * ((1 + rank) * plain[j] - ranked[j]) + 0.3 * decay * squared[j]
                out[j] += curves[j] * decay * curve + is_equal * levels[j] * equal[j]


@compiled(f"{_MATRIX}({_MATRIX}, f8[:, :, ::1])")
def pull_additive(cotangent: Array, columns: Array) -> Array:
    """The gradient by the `curves` and by the `levels` of `add_additive`, as two rows."""
    gradient = np.zeros((2, len(columns)))
    for i in range(len(cotangent)):
        weights = cotangent[i]
        for c in range(len(columns)):
            ranks, ups, downs, values = columns[c, 0], columns[c, 1], columns[c, 2], columns[c, 3]
            rank, up, down, value = ranks[i], ups[i], downs[i], values[i]
            by_curve = 0.0
            by_level = 0.0
            for j in range(i + 1):
                decay = min(up * downs[j], down * ups[j])
                by_curve += weights[j] * (0.7 + 0.7 * abs(rank - ranks[j]) + 0.3 * decay) * decay
                by_level += weights[j] * (1.0 if value == values[j] else 0.0)
            gradient[0, c] += by_curve
            gradient[1, c] += by_level
    return gradient
