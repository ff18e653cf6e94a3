"""The inputs and the jobs of the matrix, each with its fastest peer or a stated baseline."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, MultiTaskLassoCV, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC, SVR

import lmv
from lmv.kernels import Exponential, Gaussian

OUTPUTS, CLASSES, POSITIONS, NEW = 3, 5, 40, 1000
GAMMA_A = 1e-4


@dataclass(frozen=True)
class Input:
    """Four hidden factors make the columns, with noise, and smooth outputs."""

    rows: int
    columns: int
    labels: int

    @cached_property
    def hidden(self):
        return np.random.default_rng(self.rows + self.columns).normal(size=(self.rows + NEW, 4))

    @cached_property
    def X(self):
        rng = np.random.default_rng(self.columns)
        x = self.hidden @ rng.normal(size=(4, self.columns))
        x += 0.1 * self.columns**0.3 * rng.normal(size=x.shape)
        return (x - x.mean(axis=0)) / x.std(axis=0)

    def waves(self, count):
        rng = np.random.default_rng(count)
        return np.sin(0.7 * self.hidden @ rng.normal(size=(4, count)) + rng.normal(size=count))

    def y(self, kind):
        rng = np.random.default_rng(0)
        if kind == "classes":
            return self.waves(CLASSES).argmax(axis=1)
        y = self.waves(OUTPUTS)
        if kind == "curves":
            y = y @ np.cos(np.outer(np.arange(1, OUTPUTS + 1), np.linspace(0, 3, POSITIONS)))
        y += 0.1 * rng.normal(size=y.shape)
        if kind == "gaps":
            y[: self.rows][rng.random(y[: self.rows].shape) < 0.2] = np.nan
        return np.sign(y) if kind == "signs" else y + 1j * y[:, ::-1] if kind == "complex" else y

    @property
    def scale(self):
        """About the median distance."""
        return (2 * self.columns) ** 0.5

    @property
    def C(self):
        """scikit-learn's weight of the loss, for lmv's γ_A."""
        return 1 / (2 * self.labels * GAMMA_A)

    @property
    def rbf(self):
        return {"kernel": "rbf", "gamma": self.scale**-2}


INPUTS = {
    "small": Input(300, 6, 100),
    "tall": Input(5000, 6, 1000),
    "wide": Input(300, 3000, 100),
}


class Job(NamedTuple):
    name: str
    model: Callable
    peer_name: str
    peer: Callable | str
    """Makes a model of another library, or names the job of lmv's that is the baseline."""
    kind: str = "numbers"
    inputs: tuple[str, ...] = tuple(INPUTS)


class Processes(BaseEstimator):
    """A Gaussian process for each output, with a scale for each of up to 40 columns."""

    def fit(self, X, y):
        scales = np.full(X.shape[1] if X.shape[1] <= 40 else 1, X.shape[1] ** 0.5)
        kernel = ConstantKernel() * Matern(scales, nu=2.5) + WhiteKernel(0.1)
        process = GaussianProcessRegressor(kernel, normalize_y=True)
        self.each_ = [clone(process).fit(X[own == own], own[own == own]) for own in y.T]
        return self

    def predict(self, X):
        return np.column_stack([own.predict(X) for own in self.each_])

    def predict_interval(self, X):
        return [own.predict(X, return_std=True) for own in self.each_]


class TunedSVC(GridSearchCV):
    def fit(self, X, y):
        self.data_ = X, y
        return super().fit(X, y)

    def predict_proba(self, X):
        calibrated = CalibratedClassifierCV(self.best_estimator_, cv=3, ensemble=False)
        return calibrated.fit(*self.data_).predict_proba(X)


def tuned(make, weight, values, at):
    return make({weight: values, "gamma": at.rbf["gamma"] * np.array([0.25, 1, 4])})


def fixed(model=lmv.MultiviewRegressor, **changes):
    def make(at):
        given = {"gamma_a": GAMMA_A, "gamma_w": 0, "coupling": None, "standardize_targets": False}
        return model(**{"kernel": Gaussian(at.scale), **given, **changes})

    return make


def classifier(loss):
    return fixed(lmv.MultiviewClassifier, loss=loss)


def lasso(**keywords):
    return lambda at: lmv.GroupLassoRegressor(**keywords)


def halves(at):
    return [list(range(at.columns // 2)), list(range(at.columns // 2, at.columns))]


def regions(at):
    sides = {"low": {"to": 0}, "high": {"from": 0}}
    return lmv.LocalisedRegressor({name: {"where": {0: own}} for name, own in sides.items()})


def ridge(at):
    return KernelRidge(alpha=at.labels * GAMMA_A, **at.rbf)


def lasso_cv(at):
    centres = at.X[: at.labels]
    columns = FunctionTransformer(lambda x: Exponential(at.scale)(x, centres))
    return make_pipeline(columns, MultiTaskLassoCV(alphas=13, tol=1e-3))


def svc(at):
    return OneVsRestClassifier(SVC(C=at.C, tol=1e-6, **at.rbf))


def logistic(at):
    features = Nystroem(n_components=at.labels, **at.rbf)
    return make_pipeline(features, OneVsRestClassifier(LogisticRegression(C=at.C, tol=1e-8)))


RIDGE, DEFAULT, LASSO = "Squared loss", "Default", "Lasso"
COUPLING = 0.5 + 0.5 * np.eye(OUTPUTS)
JOBS = [
    Job(DEFAULT, lambda at: lmv.MultiviewRegressor(), "Gaussian process", lambda at: Processes()),
    Job(
        "Default, 20% gaps",
        lambda at: lmv.MultiviewRegressor(),
        "Gaussian process",
        lambda at: Processes(),
        "gaps",
    ),
    Job("Two views", lambda at: lmv.MultiviewRegressor(halves(at)), "", DEFAULT),
    Job("Two regions", regions, "", DEFAULT),
    Job("Complex labels", lambda at: lmv.MultiviewRegressor(), "", DEFAULT, "complex"),
    Job("Default, `huber`", lambda at: lmv.MultiviewRegressor(loss="huber"), "", DEFAULT),
    Job(
        "Default classifier",
        lambda at: lmv.MultiviewClassifier(),
        "Tuned SVC",
        lambda at: tuned(lambda grid: TunedSVC(SVC(), grid, cv=3), "C", [1, 10, 100], at),
        "classes",
    ),
    Job(
        "Default curves",
        lambda at: lmv.FunctionalRegressor(),
        "Tuned KernelRidge",
        lambda at: tuned(lambda g: GridSearchCV(ridge(at), g), "alpha", [0.01, 0.1, 1], at),
        "curves",
    ),
    Job(RIDGE, fixed(), "KernelRidge", ridge),
    Job("`hinge`", classifier("hinge"), "SVC", svc, "classes"),
    Job("`logistic`", classifier("logistic"), "LogisticRegression", logistic, "classes"),
    Job("`leaky_hockey_stick`", classifier("leaky_hockey_stick"), "", "`hinge`", "classes"),
    Job("`sigmoid`, 64 starts", classifier("sigmoid"), "", "`hinge`", "classes"),
    Job(
        "`quantile`",
        fixed(loss="quantile"),
        "SVR",
        lambda at: MultiOutputRegressor(SVR(C=at.C / 2, epsilon=0, tol=1e-6, **at.rbf)),
    ),
    Job("`huber`", fixed(loss={"type": "huber", "width": 0.15}), "", RIDGE),
    Job("`exp_squared`, 64 starts", fixed(loss={"type": "exp_squared", "width": 0.5}), "", RIDGE),
    Job("Coupling, 20% gaps", fixed(coupling=COUPLING), "", RIDGE, "gaps"),
    Job(
        "Graph regulariser",
        fixed(lmv.MultiviewClassifier, gamma_w=1e-4),
        "LabelSpreading",
        lambda at: LabelSpreading(gamma=20 * at.rbf["gamma"], max_iter=1000, tol=1e-6),
        "classes",
    ),
    Job(
        "50 landmarks",
        fixed(landmarks=50),
        "Nystroem, Ridge",
        lambda at: make_pipeline(Nystroem(n_components=50, **at.rbf), Ridge(at.labels * GAMMA_A)),
    ),
    Job(LASSO, lasso(), "MultiTaskLassoCV", lasso_cv),
    *(Job(f"Lasso, p = {p}", lasso(p=p), "", LASSO) for p in (1, 1.5, "inf")),
    *(Job(f"Lasso, `{own}`", lasso(loss=own), "", LASSO, "signs") for own in ("hinge", "logistic")),
    *(Job(f"Lasso, `{own}`", lasso(loss=own), "", LASSO) for own in ("huber", "quantile")),
    Job("Lasso, `exp_squared`, 64 starts", lasso(loss="exp_squared"), "", LASSO),
    Job("Lasso, coupling, 20% gaps", lasso(coupling=COUPLING), "", LASSO, "gaps"),
    Job("Lasso, squared norm", lasso(penalty="squared"), "", LASSO),
    Job("Lasso, free centres", lasso(centres="free"), "", LASSO, inputs=("small",)),
]
