"""Labels as people measure them: in groups, with weights or errors, and up to a limit."""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

import lmv
from benchmarks.harness import Section, main, timed
from benchmarks.tables import BUDGETS, tables

TIMES = {"sleep": "Days", "teeth": "age", "rats": "Time"}
CENSORED = 0.4


def mixed_model(X, y, subjects, train, test, time, trend):
    """With a level for each subject, and with `trend` a slope in time too."""
    fixed = sm.add_constant(X).to_numpy()
    random = sm.add_constant(X[[time]]).to_numpy()[:, : 1 + trend]
    with warnings.catch_warnings(action="ignore"):
        fit = sm.MixedLM(y[train], fixed[train], subjects[train], random[train]).fit()
        effects = {name: np.asarray(effect) for name, effect in fit.random_effects.items()}
    own = [
        row @ effects.get(name, 0 * row)
        for name, row in zip(subjects[test], random[test], strict=True)
    ]
    return fixed[test] @ fit.fe_params + own


def repeated_errors(frame, time, splits):
    """lmv's RMSE and its intervals' coverage, and the RMSE of each mixed model."""
    y, subjects = frame.y.to_numpy(), frame.subject.to_numpy()
    X = frame.drop(columns=["y", "subject"])
    X = pd.get_dummies(X, columns=X.columns.drop(time), drop_first=True, dtype=float)
    X[time] = (X[time] - X[time].mean()) / X[time].std()
    misses, held = [], []
    for train, test in splits:
        model = lmv.MultiviewRegressor().fit(X.iloc[train], y[train], groups=subjects[train])
        found = [model.predict(X.iloc[test], groups=subjects[test])]
        found += [mixed_model(X, y, subjects, train, test, time, trend) for trend in (0, 1)]
        lower, upper = model.predict_interval(X.iloc[test], groups=subjects[test])
        misses.append(np.array(found) - y[test])
        held.append((lower <= y[test]) & (y[test] <= upper))
    return np.sqrt(np.mean(np.hstack(misses) ** 2, axis=1)), np.hstack(held).mean()


def repeated(data):
    rows = []
    for name, time in TIMES.items():
        frame = pd.read_csv(data / f"repeated_{name}.csv")
        times = np.unique(frame[time])
        cuts = [frame[time] >= start for start in times[(len(times) + 1) // 2 :]]
        tasks = {
            "new subjects": GroupKFold(frame.subject.nunique()).split(frame, groups=frame.subject),
            "later rows": [(np.flatnonzero(~later), np.flatnonzero(later)) for later in cuts],
        }
        for task, splits in tasks.items():
            errors, coverage = repeated_errors(frame, time, splits)
            ratio = errors[0] / errors[1:].min()
            rows.append(
                [
                    f"{name}, {task}",
                    *(f"{e:.3g}" for e in errors),
                    f"{ratio:.3f}",
                    f"{coverage:.0%}",
                ]
            )
    method = (
        "Reaction times without sleep (Belenky et al. 2003), children's jaws (Potthoff and Roy "
        "1964) and rats' weights (Crowder and Hand 1990). Each subject is left out in turn, or "
        "all rows from each time of the second half on. The errors are RMSEs. The peers are "
        "statsmodels' linear mixed models, with a level for each subject or with a slope in time "
        "too. These tables were in view when the groups' priors were set."
    )
    header = ["", "lmv", "levels", "slopes", "over the better", "90% intervals hold"]
    return Section("Repeated measures", method, header, rows)


def censored_errors(X, y, known):
    """Of a censored fit, and of fits without the low labels, with their limit or with its half."""
    limit = np.quantile(y[known], CENSORED)
    labels = np.where(np.isin(range(len(y)), known), y, np.nan)
    low = labels <= limit
    if np.isnan(labels[~low]).all():
        return None
    fits = [lmv.MultiviewRegressor().fit(X, np.where(low, limit, labels), censored=-1.0 * low)]
    fits += [
        lmv.MultiviewRegressor().fit(X, np.where(low, value, labels))
        for value in (np.nan, limit, limit / 2)
    ]
    rest = np.isnan(labels)
    return [np.sqrt(np.mean((fit.transduction_ - y)[rest] ** 2)) for fit in fits]


def censoring(data):
    numbers = [t for t in tables(data / "survey_tables.npz") if t[0].startswith("regression")]
    rows = []
    for count in BUDGETS:
        errors = [
            np.mean(
                [*filter(None, (censored_errors(X, y, k) for k in draws[f"lab{count}"]))], axis=0
            )
            for _, X, y, draws in numbers
        ]
        own, *others = np.transpose(errors)
        rows.append([count, *(f"{np.exp(np.log(own / other).mean()):.3f}" for other in others)])
    method = (
        "The 21 survey tables of numbers, with the lowest 40% of the labels known only to lie at "
        "or below a limit. The RMSE of a censored fit against the true values of the other rows "
        "is divided by that of a default fit which drops those labels or puts a number in their "
        "place. The figures are geometric means."
    )
    header = ["labels", "over dropping them", "over the limit", "over half the limit"]
    return Section("Censored labels", method, header, rows)


def costs(_data):
    rows = []
    for count in (40, 150, 1000):
        rng = np.random.default_rng(count)
        X, groups = rng.normal(size=(count, 6)), np.arange(count) // 5
        y = np.exp(np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 3 + rng.normal(0, 0.2, count))
        limit = np.quantile(y, CENSORED)
        fits = [
            {"y": y},
            {"y": y, "groups": groups},
            {"y": y, "sample_weight": rng.uniform(0.2, 5, count)},
            {"y": y, "errors": rng.uniform(0, 0.3, count)},
            {"y": y.clip(limit), "censored": -1.0 * (y < limit)},
        ]
        plain, *others = (
            timed(lambda X=X, fit=fit: lmv.MultiviewRegressor().fit(X, **fit))[0] for fit in fits
        )
        rows.append([f"{count:,}", f"{plain:.2f} s", *(f"{t / plain:.2f}" for t in others)])
    method = "The time of a default fit to six generated columns, over that of a plain one."
    header = ["labels", "plain", "groups", "weights", "errors", "40% censored"]
    return Section("What they cost", method, header, rows)


def run(data):
    with threadpool_limits(1):
        return [part(data) for part in ((repeated, censoring, costs) if data else (costs,))]


if __name__ == "__main__":
    main(run)
