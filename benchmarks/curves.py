"""Curves as outputs: their accuracy on temperatures, and their cost on a large grid."""

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge

import lmv
from benchmarks.harness import Section, isolated, main, timed

DRAWS = 5


def rmse(errors):
    return float(np.sqrt(np.mean(errors**2)))


def ridge_by_day(X, y, kernel, gamma, alpha):
    """A day with no label takes the nearest day's predictions."""
    days, found = np.flatnonzero(~np.isnan(y).all(axis=0)), []
    for column in y.T[days]:
        seen = ~np.isnan(column)
        model = KernelRidge(alpha=alpha, kernel=kernel, gamma=gamma)
        found.append(
            model.fit(X[seen], column[seen] - (mean := column[seen].mean())).predict(X) + mean
        )
    return np.transpose(found)[:, np.abs(np.arange(len(y.T))[:, None] - days).argmin(axis=1)]


def temperatures(data):
    table = pd.read_csv(data / "canadian_temp.csv")
    days, truth = table.pop("day").to_numpy(), table.to_numpy().T
    months = [days <= 31, (days >= 182) & (days <= 212)]
    X = np.column_stack([truth[:, own].mean(axis=1) for own in months])
    X, rows = (X - X.mean(axis=0)) / X.std(axis=0), []
    grid = [
        (k, g, a)
        for k, g in [("linear", 1), ("rbf", 0.03), ("rbf", 0.3)]
        for a in (1e-3, 0.01, 0.1)
    ]
    for title, kept in (("kept", np.any(months, axis=0)), ("hidden like the rest", False)):
        figures = []
        for draw in range(DRAWS):
            hidden = (np.random.default_rng(draw).random(truth.shape) < 0.9) & ~np.array(kept)
            y = np.where(hidden, np.nan, truth)
            seconds, model = timed(lambda y=y: lmv.FunctionalRegressor(days).fit(X, y), 1)
            lower, upper = model.predict_interval(X)
            lines = [
                np.interp(days, days[~h], own[~h], period=365)
                for own, h in zip(y, hidden, strict=True)
            ]
            ridge = min(rmse((ridge_by_day(X, y, *own) - truth)[hidden]) for own in grid)
            errors = (rmse((own - truth)[hidden]) for own in (model.predict(X), np.array(lines)))
            figures.append(
                [*errors, ridge, ((lower <= truth) & (truth <= upper))[hidden].mean(), seconds]
            )
        *errors, coverage, seconds = np.mean(figures, axis=0)
        rows.append([title, *(f"{own:.2f}" for own in errors), f"{coverage:.1%}", f"{seconds:.1f}"])
    return Section(
        "Curves of temperature",
        "35 Canadian stations on 365 days (Ramsay and Silverman), with each one's means of January "
        "and July as inputs. Nine tenths of the other days are hidden, and the error is their RMSE "
        f"in °C over {DRAWS} draws. Interpolation is linear, around the year. Kernel ridge fits "
        "each day, with the best of nine settings on the hidden days.",
        [
            "January and July",
            "lmv",
            "interpolation",
            "kernel ridge",
            "90% intervals hold",
            "lmv, s",
        ],
        rows,
    )


def large_fit(gaps):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 500)
    X = rng.random((1000, 3))
    truth = np.sin(6 * grid + 3 * X[:, :1]) * (1 + X[:, 1:2]) + 3 * grid
    y = np.where(rng.random(truth.shape) < gaps, np.nan, rng.normal(truth, 0.1))
    seconds, model = timed(lambda: lmv.FunctionalRegressor(grid).fit(X, y), 1)
    return seconds, timed(lambda: model.predict_interval(X), 1)[0], rmse(model.predict(X) - truth)


def large(_):
    rows = []
    for gaps in (0, 0.3):
        (fit, intervals, error), memory = isolated(large_fit, gaps)
        rows.append(
            [f"{gaps:.0%}", f"{fit:.1f}", f"{intervals:.1f}", f"{memory:.2f}", f"{error:.4f}"]
        )
    return Section(
        "A thousand curves",
        "1,000 generated curves at 500 positions, with noise of 0.1, and the defaults on one "
        "thread. Memory is the whole process's peak. A dense solve would take 1,000 to 2,000 GB.",
        ["gaps", "fit, s", "intervals, s", "GB", "RMSE"],
        rows,
    )


def run(data):
    return [temperatures(data), large(data)]


if __name__ == "__main__":
    main(run)
