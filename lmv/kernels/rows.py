"""The base of the kernels that depend on the training rows, labelled or not."""

from dataclasses import dataclass, field, replace
from typing import Any

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.inputs.transform import InputTransform
from lmv.kernels.base import Kernel, as_points
from lmv.rules import parsed
from lmv.specs import keyword


def _as_transform(given: Any) -> InputTransform:
    return given if isinstance(given, InputTransform) else InputTransform(as_points(given))


@dataclass(frozen=True)
class OnRows(Kernel):
    """A kernel that depends on the training rows. A fit fills in `rows` if they are missing."""

    rows: InputTransform | None = field(
        default=None, repr=False, kw_only=True, metadata=keyword(parsed(_as_transform)).metadata
    )

    needs_rows = True

    def on(self, rows: InputTransform | None) -> Kernel:
        return replace(self, rows=rows) if None in (rows, self.rows) else self

    def resolved(self, points: Array) -> Kernel:
        return self if self.rows else self.on(InputTransform.of(points))

    def transform_for(self, x: Array) -> InputTransform:
        """Its training rows, which must have as many columns as these points."""
        if self.rows is None:
            raise InputError(f"The {self.name} kernel has no rows yet. Take `resolved(points)`.")
        require_columns(x, self.rows.points.shape[1])
        return self.rows


def require_columns(x: Array, count: int) -> None:
    if x.shape[1] != count:
        raise InputError(
            f"kernel: it was made for {count} columns, and these points have {x.shape[1]}. "
            "Give it the columns that it was made for."
        )
