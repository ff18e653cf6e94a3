"""Intervals, probabilities, class weights and suggested rows, beside the peers."""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.preprocessing import scale

import lmv
from benchmarks.accuracy import hidden
from benchmarks.harness import Section, main, timed
from benchmarks.tables import BUDGETS, KINDS, tables

NORMAL_90 = 1.6449
STEMS = {"few_labels": "UCI and Delve", "survey_tables": "Survey"}


def draws(data, kind, budgets=BUDGETS, stem="few_labels"):
    """Each table and budget, with X, y, the labelled rows and the others."""
    for name, X, y, drawn in tables(data / f"{stem}.npz"):
        y = np.unique(y, return_inverse=True)[1] if kind == "classes" else y
        for count in budgets if name.startswith(kind) else ():
            for known in drawn[f"lab{count}"]:
                yield (count, name), X, y, known, np.delete(np.arange(len(y)), known)


def fitted(kind, X, y, known, seed=None):
    if kind == "classes":
        return lmv.MultiviewClassifier(random_state=seed).fit(X, hidden(y, known))
    labels = np.where(np.isin(range(len(y)), known), y, np.nan)
    return lmv.MultiviewRegressor(random_state=seed).fit(X, labels)


def by_table(results):
    """The mean over the draws, for each budget and table."""
    index = pd.MultiIndex.from_tuples([key for key, _ in results])
    return pd.DataFrame([row for _, row in results], index).groupby(level=[0, 1]).mean()


def geometric(ratios):
    return float(np.exp(np.log(ratios).mean()))


def own_interval(X, y, known, rest):
    return fitted("regression", X, y, known).predict_interval(X[rest])


def process_interval(X, y, known, rest):
    columns = X.shape[1]
    scales = np.full(columns if columns <= 40 else 1, columns**0.5)
    kernel = ConstantKernel() * Matern(scales, nu=2.5) + WhiteKernel(0.1)
    process = GaussianProcessRegressor(kernel, normalize_y=True).fit(X[known], y[known])
    mean, std = process.predict(X[rest], return_std=True)
    return mean - NORMAL_90 * std, mean + NORMAL_90 * std


def interval_facts(X, y, known, rest):
    facts = {}
    for name, method in (("lmv", own_interval), ("peer", process_interval)):
        seconds, (lower, upper) = timed(lambda method=method: method(X, y, known, rest), 1)
        outside = np.maximum(np.maximum(lower - y[rest], y[rest] - upper), 0)
        facts[f"{name}_covers"] = np.mean(outside == 0)
        facts[f"{name}_seconds"] = seconds
        facts[f"{name}_score"] = np.mean(upper - lower + 20 * outside) / y[rest].std()
    return facts


def intervals(data):
    own_interval(*next(draws(data, "regression"))[1:])  # loads the compiled loops
    rows = []
    for stem, name in STEMS.items():
        cases = draws(data, "regression", stem=stem)
        results = by_table([(key, interval_facts(*case)) for key, *case in cases])
        for count, facts in results.groupby(level=0):
            mean = facts.mean()
            rows.append(
                [
                    f"{name}, {count} labels",
                    f"{mean.lmv_covers:.1%} ({mean.peer_covers:.1%})",
                    f"{facts.lmv_covers.min():.1%} ({facts.peer_covers.min():.1%})",
                    f"{geometric(facts.lmv_score):.2f} ({geometric(facts.peer_score):.2f})",
                    f"{mean.lmv_seconds:.2f} ({mean.peer_seconds:.2f})",
                    f"{mean.lmv_seconds / mean.peer_seconds:.2f}",
                ]
            )
    method = (
        "90% intervals for the unlabelled rows of the tables of numbers above, with the peer's "
        "figures in brackets. The peer is scikit-learn's Gaussian process, with Matérn 5/2, noise, "
        "and a scale for each of up to 40 columns. The interval score is the width plus 20 times "
        "the distance of a label outside, over the labels' spread, as a geometric mean over the "
        "tables. Times are of the fit and the intervals."
    )
    header = ["", "coverage", "least of a table", "interval score", "seconds", "time ratio"]
    return Section("Intervals", method, header, rows)


def seeds(data):
    rows = []
    for stem, name in STEMS.items():
        results = []
        for key, X, y, known, rest in draws(data, "regression", stem=stem):
            one, other = (fitted("regression", X, y, known, s).transduction_[rest] for s in (0, 1))
            share = np.linalg.norm(one - other) / np.linalg.norm(one - y[rest])
            results.append((key, {"share": share}))
        means = by_table(results).groupby(level=0).mean().share
        rows.append([name, *(f"{mean:.2f}" for mean in means)])
    method = (
        "The root mean square by which the predictions of two seeds differ, over that of their "
        "error, as a mean over the tables of numbers."
    )
    return Section("Two seeds", method, ["", *(f"{count} labels" for count in BUDGETS)], rows)


def probabilities(data):
    peers = {
        "plain": LogisticRegression(max_iter=1000),
        "tuned": LogisticRegressionCV(cv=2, scoring="neg_log_loss", max_iter=1000),
        "trees": ExtraTreesClassifier(200, random_state=0),
    }
    results = []
    for key, X, y, known, rest in draws(data, "classes"):
        rest, models = rest[np.isin(y[rest], y[known])], {"lmv": fitted("classes", X, y, known)}
        foldable = np.bincount(y[known])[y[known]].min() > 1
        for name, peer in peers.items():
            models[name] = (peer if foldable or name != "tuned" else peers["plain"]).fit(
                X[known], y[known]
            )
        row = {}
        for name, model in models.items():
            # A forest says 0 at times, which alone would decide its loss.
            found = model.predict_proba(X[rest]).clip(1e-3 * (name == "trees"))
            found /= found.sum(axis=1, keepdims=True)
            row[name] = log_loss(y[rest], found, labels=model.classes_)
        results.append((key, row))
    rows = []
    for count, own in by_table(results).groupby(level=0):
        ratios = own.lmv / own[list(peers)].min(axis=1)
        mean = geometric(ratios)
        rows.append([count, f"{mean:.2f}", f"{ratios.median():.2f}", f"{ratios.max():.2f}"])
    method = (
        "Log loss on the 20 tables of classes, over that of the best peer on each table: logistic "
        "regression, plain or tuned by folds, or 200 extra trees whose probabilities are kept "
        "above 0.001. Rows of a class that has no label are left out."
    )
    return Section("Probabilities", method, ["labels", "geometric mean", "median", "worst"], rows)


def rare_class(data):
    table = pd.read_csv(data / "pbc.csv").drop(columns=["id", "time", "trt"]).dropna()
    y = table.pop("status").to_numpy()
    X, found = scale(pd.get_dummies(table).astype(float)), {}
    for seed in range(30):
        test, known = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 3 // 10])
        balanced = lmv.MultiviewClassifier(class_weight="balanced").fit(X, hidden(y, known))
        peer = LogisticRegression(class_weight="balanced").fit(X[known], y[known])
        models = {
            "lmv": fitted("classes", X, y, known),
            "lmv, balanced": balanced,
            "logistic regression, balanced": peer,
        }
        for name, model in models.items():
            predicted = model.predict(X[test])
            rare = predicted[y[test] == 1] == 1
            error = 1 - balanced_accuracy_score(y[test], predicted)
            found.setdefault(name, []).append([error, rare.sum(), len(rare)])
    rows = [
        [
            name,
            f"{np.mean(own, axis=0)[0]:.3f}",
            "{:.0f} of {:.0f}".format(*np.sum(own, axis=0)[1:]),
        ]
        for name, own in found.items()
    ]
    method = (
        f"The {len(y)} complete rows of the Mayo Clinic's trial `pbc`, where 7% have the `status` "
        "1. Each of 30 random splits tests on 30% of the rows."
    )
    return Section("A rare class", method, ["", "balanced error", "rare rows found"], rows)


def suggestions(data):
    rows = []
    for kind in KINDS:
        results, rng = [], np.random.default_rng(0)
        for key, X, y, known, rest in draws(data, kind, [40]):
            batches = [rest[fitted(kind, X, y, known).suggest(X[rest], 20)]]
            batches += [rng.choice(rest, 20, replace=False) for _ in range(3)]
            errors = []
            for batch in batches:
                predicted = fitted(kind, X, y, np.append(known, batch)).transduction_
                wrong = predicted != y if kind == "classes" else (predicted - y) ** 2
                mean = wrong[np.setdiff1d(rest, batch)].mean()
                errors.append(mean + 0.01 if kind == "classes" else mean**0.5)
            results.append((key, {"suggested": errors[0], "random": np.mean(errors[1:])}))
        own = by_table(results)
        ratios = own.suggested / own.random
        mean, better = geometric(ratios), f"{(ratios < 1).sum()} of {len(ratios)}"
        rows.append([KINDS[kind], f"{mean:.3f}", better])
    method = (
        "40 labels grow by 20 suggested rows, or by 20 random ones, three times over. The error is "
        "that on the rows that are still unlabelled, with 0.01 added to error rates. Part of the "
        "gain is that a suggested row is a hard one, and is then scored no more."
    )
    return Section("Suggested rows", method, ["", "error over random rows'", "tables won"], rows)


def run(data):
    with warnings.catch_warnings(action="ignore"):
        return [part(data) for part in (intervals, seeds, probabilities, rare_class, suggestions)]


if __name__ == "__main__":
    main(run)
