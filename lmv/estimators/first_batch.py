"""The rows to label before there is anything to fit."""

from numpy.typing import ArrayLike

from lmv.arrays import Indices
from lmv.estimators.base import spec_of
from lmv.estimators.keywords import TableLike
from lmv.estimators.multiview import MultiviewRegressor
from lmv.fitting.fit import prepare
from lmv.fitting.suggestions import first_rows


def first_batch(X: TableLike, count: int = 10, *, labelled: ArrayLike = False) -> Indices:
    """Pick rows that are spread over X, for a start with no label or with only one class.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_features)
        The candidates. A frame may hold text and dates, and an empty cell is filled.
    count : int, default=10
        How many to pick. There are fewer if X has no more.
    labelled : bool or array-like of bool, default=False
        Flags the rows that have a label already. The batch keeps away from them.

    Returns
    -------
    rows : ndarray of int
        Positions in X. Any first few of them are spread out too.
    """
    return first_rows(prepare(spec_of(MultiviewRegressor()), X).sample, count, labelled)
