"""What `fit` takes beside y: weights, errors, limits and groups. Here they are read and checked."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.fitting.targets import Targets
from lmv.inputs.dataframes import as_pandas
from lmv.inputs.encoder import frame_columns
from lmv.measures import Measures


@dataclass(frozen=True, eq=False)
class Measured:
    """y with the other arguments of `fit`, as the user gave them."""

    y: Any
    sample_weight: Any = None
    groups: Any = None
    errors: Any = None
    censored: Any = None
    row_numbers: Indices | None = None
    """What messages call the rows, if not their positions."""

    def refuse(self, name: str, bad: Mask, values: Array, remedy: str) -> None:
        """Name the first bad cell's row, if there is one."""
        for row, column in np.argwhere(bad)[:1]:
            number = row if self.row_numbers is None else self.row_numbers[row]
            value = np.broadcast_to(values, bad.shape)[row, column]
            raise InputError(f"{name}: row {number} has {value:g}. {remedy}")

    def weights(self, rows: int) -> Array | None:
        """As a column. They are not checked yet, since that needs the labels."""
        if self.sample_weight is None:
            return None
        return _table("sample_weight", self.sample_weight, rows, 1)


class Unhonoured(InputError):
    """The model has no place for groups or censored labels."""

    @classmethod
    def of(cls, measures: Measures, cause: str) -> "Unhonoured":
        what = "Groups" if measures.sides is None else "Censored labels, and labels on a bound,"
        return cls(f"{what} need a likelihood, and {cause}. The default multiview model has one.")


def as_measured(y: Any) -> Measured:
    return y if isinstance(y, Measured) else Measured(y)


def with_cells_read(given: Measured) -> Measured:
    """With numbers in place of any text in y. Cells such as <0.8 and 3.2 ± 0.1 say more."""
    y = as_pandas(given.y)
    dtypes = y.dtypes if isinstance(y, pd.DataFrame) else [np.asarray(y).dtype]
    if y is None or all(dtype.kind in "biufc" for dtype in dtypes) or not 0 < np.ndim(y) < 3:
        return given
    frame = pd.DataFrame(y)
    if not any(isinstance(cell, str) for cell in frame.to_numpy().flat):
        return given
    columns = frame_columns(frame, "y")

    def like_y(cells: list[Array]) -> Any:
        table = np.column_stack(cells)
        if isinstance(y, pd.DataFrame):
            return pd.DataFrame(table, columns=y.columns)
        return table.reshape(np.shape(y))

    read = {"y": like_y([column.numbers() for column in columns])}
    said = {
        "errors": [np.nan_to_num(column.errors()) for column in columns],
        "censored": [column.sides for column in columns],
    }
    for name, cells in said.items():
        if np.any(cells):
            if getattr(given, name) is not None:
                raise InputError(
                    f"{name}: the cells of y bring their own. Give only one of the two."
                )
            read[name] = like_y(cells)
    return replace(given, **read)


def with_measures(targets: Targets, given: Measured) -> Targets:
    """The targets with how they were measured. A label of weight 0 is dropped."""
    rows, outputs = targets.table.shape
    known = ~np.isnan(targets.table)
    weights = given.weights(rows)
    if weights is not None:
        bad = known & ~(np.isfinite(weights) & (weights >= 0))
        given.refuse("sample_weight", bad, weights, "Give each label a weight of at least 0.")
        known = known & (weights > 0)
        if not known.any():
            raise InputError(
                "sample_weight: all labels have a weight of zero. Give some a larger one."
            )
        targets = replace(targets, table=np.where(known, targets.table, np.nan))
        counted = np.asarray(known.any(axis=1))
        weights = np.where(counted[:, None], weights, 1) if np.ptp(weights[counted]) else None
    if targets.classes is not None and not (given.errors is None and given.censored is None):
        raise InputError("A class has no error and no limit. Leave out `errors` and `censored`.")
    sides = errors = groups = None
    if given.censored is not None:
        sides = _table("censored", targets.in_order(given.censored, "censored"), rows, outputs)
        remedy = "Give −1 where the true value is at most y, 1 where it is at least y, and else 0."
        given.refuse("censored", known & ~np.isin(sides, [-1, 0, 1]), sides, remedy)
        if np.asarray(as_pandas(given.censored)).dtype == bool:
            raise InputError(f"censored: true and false do not tell the side. {remedy}")
        sides = np.where(known, sides, 0)
    if given.errors is not None:
        errors = _table("errors", targets.in_order(given.errors, "errors"), rows, outputs)
        # A laboratory gives no error with a value that it could not detect.
        needed = known if sides is None else known & ~((sides != 0) & np.isnan(errors))
        bad = needed & ~(np.isfinite(errors) & (errors >= 0))
        given.refuse("errors", bad, errors, "Give each label a standard error of at least 0.")
        errors = np.where(needed, errors, 0)
    if given.groups is not None:
        names = _names(given.groups, rows)
        targets = replace(targets, group_names=pd.factorize(names, sort=True)[1])
        groups = _codes(names, targets.group_names, first_new=0)
    return replace(targets, measures=Measures(weights, errors, sides, groups).take())


def group_codes(targets: Targets, groups: Any, rows: int) -> Indices:
    """The fit's number for each new row's group. One that it has not seen gets a new number."""
    if targets.measures.groups is None:
        raise InputError("groups: this model was fitted without any. Give them to `fit` too.")
    names = _names(groups, rows)
    known = targets.group_names
    kinds = [
        {isinstance(name, str) for name in each if name is not None} for each in (names, known)
    ]
    if kinds[0] and kinds[0].isdisjoint(kinds[1]):
        warnings.warn(
            "groups: only these or only the fit's are text, so all count as new.", stacklevel=4
        )
    # The fit's rows without a name have numbers below this one.
    return _codes(names, known, first_new=2 * len(targets.table))


def _names(groups: Any, rows: int) -> Any:
    groups = as_pandas(groups)
    if (
        getattr(groups, "dtype", np.dtype(object)).kind == "M"
    ):  # NumPy would turn dates into numbers
        groups = pd.DataFrame(groups)
    names = np.array(groups, dtype=object)
    if names.shape not in ((rows,), (rows, 1)):
        raise InputError(f"groups: give one name or number for each of the {rows} rows.")
    names = names.ravel()
    names[pd.isna(names)] = None
    names[names == ""] = None
    return names


def _codes(names: Any, known: Any, first_new: int) -> Indices:
    """A row that names no group is one of its own."""
    codes = pd.Index(known, dtype=object).get_indexer(pd.Index(names, dtype=object))
    new = pd.factorize(names)[0]
    new[new < 0] = len(new) + np.flatnonzero(new < 0)
    return np.asarray(np.where(codes < 0, len(known) + first_new + new, codes))


def _table(name: str, given: Any, rows: int, columns: int) -> Array:
    """A number for each row and column, from one for all, one for each row, or such a table."""
    try:
        values = np.asarray(as_pandas(given), dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name}: give real numbers.") from None
    if values.shape not in ((), (rows,), (rows, 1), (rows, columns)):
        wanted = f"one number for each of the {rows} rows" + ", or a table like y" * (columns > 1)
        raise InputError(f"{name}: its shape is {values.shape}. Give {wanted}.")
    return np.broadcast_to(values.reshape(rows, -1) if values.ndim else values, (rows, columns))
