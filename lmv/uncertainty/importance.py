"""How much the predictions move when a column takes the values of other rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.hilbert.sample import Sample
from lmv.progress import blocks

ALONE = 256
"""Up to this many inputs, each is tried alone."""

_RUNS, _ROUNDS, _SPLIT, _PARTS = 64, 3, 16, 4  # beyond that, the heaviest runs are split in turn
_PREDICTIONS = 20_000
_MOST_ROWS, _FEWEST_ROWS = 1000, 16
_CELLS = 100_000  # of the rows that a wide table is tried on
_NUDGE = 1e-6  # off a training row, where a graph or a nugget has a value of its own


class _Run(NamedTuple):
    """Neighbouring inputs of one view, each with its columns."""

    view: int
    inputs: list[Indices]

    @property
    def columns(self) -> Indices:
        return np.concatenate(self.inputs)

    def split(self, parts: int) -> list["_Run"]:
        each = np.array_split(np.arange(len(self.inputs)), min(parts, len(self.inputs)))
        return [_Run(self.view, self.inputs[own[0] : own[-1] + 1]) for own in each]


def _inputs(points: Array) -> list[Indices]:
    """Each column alone, but for neighbours that flag one category each. Those move together."""
    flags, found, first = ((points == 0) | (points == 1)).all(axis=0), [], 0
    while first < len(flags):
        stop, taken = first, np.zeros(len(points))
        while stop < len(flags) and flags[stop] and (taken + points[:, stop]).max() <= 1:
            stop, taken = stop + 1, taken + points[:, stop]
        stop = stop if taken.all() else first + 1
        found.append(np.arange(first, stop))
        first = stop
    return found


def importances(sample: Sample, predict: Callable[[Sample], Array]) -> list[Array]:
    """For each view, its columns' shares of the mean squared move. They add up to 1."""
    widths = [points.shape[1] for points in sample.points]
    total = sum(widths)
    views = [_Run(view, _inputs(sample.view_points(view))) for view in range(sample.n_views)]
    inputs = sum(len(view.inputs) for view in views)
    rows = min(_PREDICTIONS // min(inputs, ALONE), _CELLS // total, _MOST_ROWS)
    order = sample.order(np.arange(sample.n_rows))
    own = np.resize(order, max(rows, _FEWEST_ROWS))
    donors = sample.take(np.random.default_rng(0).permutation(own))
    base = sample.take(own)
    steps = [np.nan_to_num(new - old) for new, old in zip(donors.points, base.points, strict=True)]
    points = [old + _NUDGE * step for old, step in zip(base.points, steps, strict=True)]
    before = predict(Sample(points, base.weights, base.regions))

    def moves(runs: list[_Run]) -> list[tuple[float, _Run]]:
        found = []
        for part in blocks(len(runs), len(own) * total // 8, "Trying the columns", 1):
            tried = [np.tile(old, (len(runs[part]), 1, 1)) for old in points]
            for turn, run in enumerate(runs[part]):
                view, columns = run.view, run.columns
                tried[view][turn][:, columns] += (1 - 2 * _NUDGE) * steps[view][:, columns]
            regions = np.tile(base.regions, len(tried[0]))
            after = predict(Sample(list(map(np.concatenate, tried)), base.weights, regions))
            found += np.nansum((after.reshape(-1, *before.shape) - before) ** 2, (1, 2)).tolist()
        return list(zip(found, runs, strict=True))

    share = 1 if inputs <= ALONE else _RUNS / inputs
    scored = moves([run for v in views for run in v.split(int(np.ceil(share * len(v.inputs))))])
    for _ in range(_ROUNDS):
        scored.sort(key=lambda pair: (len(pair[1].inputs) == 1, -pair[0]))
        wide = [run for _, run in scored[:_SPLIT] if len(run.inputs) > 1]
        scored = scored[len(wide) :] + moves([part for run in wide for part in run.split(_PARTS)])
    shares, whole = list(map(np.zeros, widths)), sum(move for move, _ in scored)
    for move, run in scored:
        shares[run.view][run.columns] = move / whole / len(run.columns) if whole else 1 / total
    return shares


def unexplained(values: Array, others: Array) -> float:
    """1 − r² between two tables of predictions, each column about its own mean."""
    values, others = (np.ma.masked_invalid(own) for own in (values, others))
    a, b = ((own - own.mean(axis=0)).filled(0).ravel() for own in (values, others))
    return float(np.clip(1 - max(a @ b, 0) ** 2 / (a @ a * (b @ b) or 1), 0, 1)) if a.any() else 0.0
