"""The defaults on public data, beside scikit-learn and graphlearning."""

import itertools
import warnings

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading

import lmv
from benchmarks.harness import Section, main
from lmv.estimators.base import spec_of
from lmv.fitting.fit import fit, prepare
from lmv.kernels.radial import median_distance

FEATURE_LABELS = (2, 5, 10)
BOOK_SETS = ("Digit1", "USPS", "COIL", "g241c")


def multiple_features(data):
    table, draws = np.load(data / "mfeat.npz"), np.load(data / "mfeat_splits.npz")
    parts = [scale(table[name]) for name in ("fou", "fac", "kar", "pix", "zer", "mor")]
    ends = np.cumsum([0, *(part.shape[1] for part in parts)])
    views = [range(start, stop) for start, stop in itertools.pairwise(ends)]
    return np.hstack(parts), views, table["y"], draws


def hidden(y, known):
    labels = np.full(len(y), -1)
    labels[known] = y[known]
    return labels


def mean_errors(predict, y, budgets):
    """For each budget of draws, the mean error in % on the unlabelled rows."""
    return [
        100 * np.mean([np.delete(predict(known) != y, known).mean() for known in draws])
        for draws in budgets
    ]


def lmv_errors(X, views, y, budgets, **keywords):
    spec = spec_of(lmv.MultiviewClassifier(views, **keywords))
    prepared = prepare(spec, X)
    return mean_errors(lambda k: fit(spec, prepared, hidden(y, k)).transduction, y, budgets)


def ridge_errors(X, y, budgets):
    signs = np.where(y[:, None] == np.unique(y), 1.0, -1.0)
    width = median_distance(X)

    def predict(known, alpha):
        centre = signs[known].mean(axis=0)
        ridge = KernelRidge(alpha=alpha, kernel="rbf", gamma=width**-2)
        return (ridge.fit(X[known], signs[known] - centre).predict(X) + centre).argmax(axis=1)

    return best_of(predict, [1e-3, 1e-1, 1], y, budgets)


def spreading_errors(X, y, budgets):
    graphs = {k: kneighbors_graph(X, k) for k in (5, 10)}

    def predict(known, case):
        graph = graphs[case[0]] + graphs[case[0]].T
        model = LabelSpreading(lambda *_: graph, alpha=case[1], max_iter=1000)
        return model.fit(X, hidden(y, known)).transduction_

    return best_of(predict, list(itertools.product(graphs, (0.9, 0.99))), y, budgets)


def graphlearning_errors(X, y, budgets):
    import graphlearning as gl

    found = gl.weightmatrix.knnsearch(X, 11, method="kdtree")
    graphs = [gl.weightmatrix.knn(None, k, knn_data=found) for k in (5, 10)]
    models = [gl.ssl.laplace(graph) for graph in graphs]
    models += [gl.ssl.poisson(graph, solver="gradient_descent") for graph in graphs]
    # Poisson learning's default solver does not converge on a graph that falls apart.
    models += [gl.ssl.poisson(graph) for graph in graphs if gl.graph(graph).isconnected()]
    return best_of(lambda known, model: model.fit_predict(known, y[known]), models, y, budgets)


def best_of(predict, cases, y, budgets):
    """A peer is given its best case on the test rows themselves."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        errors = [mean_errors(lambda k, case=case: predict(k, case), y, budgets) for case in cases]
    return np.min(errors, axis=0)


def classification_rows(names, X, views, y, budgets):
    joint = np.hstack([X[:, view] / median_distance(X[:, view]) for view in views or [slice(None)]])
    peers = [
        errors(joint, y, budgets)
        for errors in (ridge_errors, spreading_errors, graphlearning_errors)
    ]
    columns = zip(names, lmv_errors(X, views, y, budgets), *peers, strict=True)
    return [[name, *(f"{error:.2f}" for error in errors)] for name, *errors in columns]


def jura_row(data):
    table = pd.read_csv(data / "jura.csv")
    X, test = table[["Xloc", "Yloc"]].to_numpy(), (table["split"] == "test").to_numpy()
    cadmium, y = table["Cd"].to_numpy(), np.log(table[["Cd", "Ni", "Zn"]].to_numpy())
    y[test, 0] = np.nan
    fitted = lmv.MultiviewRegressor().fit(X, y).transduction_[test, 0]
    error = np.abs(np.exp(fitted) - cadmium[test]).mean()

    grid = {"alpha": len(X) * np.logspace(-5, -2, 7), "gamma": 10 / 2 ** np.arange(5)}
    ridge = GridSearchCV(KernelRidge(kernel="laplacian"), grid, scoring="neg_mean_absolute_error")
    centre = y[~test, 0].mean()
    guess = np.exp(ridge.fit(X[~test], y[~test, 0] - centre).predict(X[test]) + centre)
    peer = np.abs(guess - cadmium[test]).mean()
    return ["Jura, Cd", f"{error:.4f}", f"{peer:.4f}", "", ""]


def run(data):
    method = (
        "The mean error in % on the unlabelled rows over the saved draws of labels, for "
        "`MultiviewClassifier` with its defaults. The priors and graphs of those defaults "
        "were picked with these same draws in view, so lmv's figures are optimistic. Each peer is "
        "given its best case on the test rows: α for KernelRidge; 5 or 10 neighbours and α for "
        "LabelSpreading; 5 or 10 neighbours and Laplace or Poisson learning for graphlearning. "
        "Peers see the views side by side, each divided by its median distance. Multiple Features "
        "(van Breukelen et al. 1998) has standardised columns; the next four sets (Chapelle, "
        "Schölkopf and Zien 2006) are as published.\n\n"
        "The Jura row (Goovaerts 1997) is the mean absolute error of Cd in mg/kg at the 100 test "
        "sites, where Ni and Zn are known. lmv has its defaults and log targets. "
        "KernelRidge cannot use Ni and Zn, and is tuned by five folds."
    )
    header = ["data", "lmv", "KernelRidge", "LabelSpreading", "graphlearning"]
    if data is None:
        return [Section("Accuracy", f"{method}\n\nLeft out: it needs the data sets.", header, [])]
    X, views, y, draws = multiple_features(data)
    names = [f"Multiple Features, {count} labels a class" for count in FEATURE_LABELS]
    budgets = [draws[f"lab{count}"] for count in FEATURE_LABELS]
    rows = classification_rows(names, X, views, y, budgets)
    for name in BOOK_SETS:
        table = np.load(data / f"sslbook_{name.lower()}.npz")
        X, y = table["X"].astype(float), np.unique(table["y"], return_inverse=True)[1]
        rows += classification_rows([f"{name}, 100 labels"], X, None, y, [table["lab100"]])
    return [Section("Accuracy", method, header, [*rows, jura_row(data)])]


if __name__ == "__main__":
    main(run)
