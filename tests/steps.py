"""The steps that a study's tasks take in `lmv.fitting`, for tests that start from an estimator."""

import numpy as np
from sklearn.base import clone

from lmv.estimators.base import set_fitted, spec_of
from lmv.fitting import fit as fitting
from lmv.fitting import saving
from lmv.fitting.assessment import Assessment
from lmv.linalg.cache import Cache
from lmv.pipeline.data.packing import pack, unpack


def prepare(model, X):
    return fitting.prepare(spec_of(model), X)


def solve(model, prepared, y, earlier=None):
    """`model.fit`, on a preparation that other models may share."""
    fitted = fitting.fit(spec_of(model), prepared, y, earlier)
    return set_fitted(model, fitted, Assessment(fitted))


def check(model, X, y):
    fitting.check(spec_of(model), prepare(model, X), y)


def run_starts(model, prepared, y, starts):
    return fitting.run_starts(spec_of(model), prepared, y, starts)


def held_out(model, folds, cache=None):
    """A fitted model's prediction of each label while its fold is hidden, in the form of y."""
    fitted = model._fitted
    held = fitting.held_out(fitted, folds, cache or Cache())
    return fitted.targets.like_y(held.view(np.float64))


def reloaded(model, X, y):
    """A copy of a fitted model that has been through a store's bytes, which hold no object."""
    fitted = model._fitted
    function, inputs = unpack(pack([saving.saved_function(fitted), saving.saved_inputs(fitted)]))
    prepared = saving.prepare_saved(fitted.spec, X, inputs)
    return set_fitted(clone(model), saving.restore(fitted.spec, prepared, y, function), None)


def seen(model, X):
    """The rows of X as a fitted model's function takes them."""
    return model._fitted.preprocessed(model._fitted.inputs.reader.read(X))
