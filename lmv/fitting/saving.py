"""A `Fitted` as numbers and text, and back. Stores keep these forms for good.

With its training table, a model has two parts. `saved_function` is what the solve gave, and is
small enough to keep for every setting. `saved_inputs` is what was fitted to X alone.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from lmv.fitting.fit import read_targets
from lmv.fitting.fitted import Fitted, Spec
from lmv.fitting.function import HilbertFunction
from lmv.fitting.gammas import regulariser_of
from lmv.fitting.hilbert import hilbert_parts
from lmv.fitting.inputs import Preparation
from lmv.fitting.lasso.function import LassoFunction
from lmv.fitting.lasso.spec import LassoSpec
from lmv.fitting.spec import HilbertSpec
from lmv.fitting.targets import Targets
from lmv.gp.labels import as_likelihoods
from lmv.gp.posterior import Mixture
from lmv.hilbert.model import HilbertModel
from lmv.hilbert.sample import Sample
from lmv.kernels.operators import as_any_kernel
from lmv.linalg.pairs import paired
from lmv.measures import Measures
from lmv.scaling import Scaling
from lmv.specs import plain

_OF_MIXTURE = ("noise", "rows", "y", "coef", "deviations", "site_noises", "limit_noises", "bounds")


def saved_function(fitted: Fitted) -> dict[str, Any]:
    """The kernels and coefficients. "coef" has those in the shape that users see."""
    function = fitted.function
    if isinstance(function, LassoFunction):
        saved = _saved_lasso(function)
    else:
        saved = _saved_hilbert(*hilbert_parts(fitted))
    return saved | {"uninformed": fitted.uninformed}


def saved_inputs(fitted: Fitted) -> dict[str, Any]:
    """The imputers, the cells that they filled, and the frames and neighbours of the kernels."""
    model = fitted.function.model
    transforms = [
        model.sample.saved_transform(view, [term.kernel for term in kernel.terms if term.kernel])
        for view, kernel in enumerate(model.kernels)
    ]
    return fitted.inputs.saved(joined=bool(model.sample.parts)) | {"transforms": transforms}


def prepare_saved(spec: Spec, X: Any, inputs: Mapping[str, Any]) -> Preparation:
    """The preparation of the training table, with all that `saved_inputs` gave as it was."""
    return Preparation(replace(spec.structure.read_inputs(X), stored=inputs))


def restore(spec: Spec, prepared: Preparation, y: Any, saved: Mapping[str, Any]) -> Fitted:
    """The fit that `saved_function` was made from. It solves nothing, and has no `chosen`."""
    inputs = prepared.inputs
    sample = inputs.joined if saved.get("joined") else inputs.sample
    if "transforms" in inputs.stored:
        sample = replace(sample, stored=inputs.stored["transforms"])
    targets = read_targets(spec, prepared, y)
    function: HilbertFunction | LassoFunction
    if isinstance(spec, LassoSpec):
        function = _loaded_lasso(spec, sample, saved)
    else:
        function = _loaded_hilbert(spec, sample, targets, saved)
    if not saved.get("mixture"):  # a study offers its groups to any model
        targets = replace(targets, measures=replace(targets.measures, groups=None))
    return Fitted(spec, inputs, targets, function, saved["uninformed"], chosen={})


def _saved_hilbert(spec: HilbertSpec, function: HilbertFunction) -> dict[str, Any]:
    regulariser = function.regulariser
    mixture = function.mixture and _saved_mixture(function.mixture)
    return spec.structure.saved_kernels(function) | {
        "mixture": mixture,
        "coef": spec.structure.coefficients(function),
        "centre": function.scaling.centre,
        "spread": function.scaling.spread,
        "setting": np.array([regulariser.gamma_a, regulariser.gamma_w, regulariser.landmarks]),
        "joined": bool(function.model.sample.parts),
    }


def _loaded_hilbert(
    spec: HilbertSpec, sample: Sample, targets: Targets, saved: Mapping[str, Any]
) -> HilbertFunction:
    learnt = spec.structure.loaded(sample, targets, saved)
    coef = saved["coef"]
    if coef.ndim == 1:
        coef = learnt.model.unflatten(coef)
    if targets.is_complex:
        learnt = learnt._replace(model=learnt.model.on_pairs())
        coef = paired(coef)
    gamma_a, gamma_w, landmarks = saved["setting"].tolist()
    regulariser = regulariser_of(spec, sample, gamma_a, gamma_w, int(landmarks))
    function = learnt.function(coef, Scaling(saved["centre"], saved["spread"]), regulariser)
    return replace(
        function, mixture=saved["mixture"] and _loaded_mixture(learnt.model, saved["mixture"])
    )


def _saved_mixture(mixture: Mixture) -> dict[str, Any]:
    arrays = {name: getattr(mixture, name) for name in _OF_MIXTURE}
    likelihoods = json.dumps(plain(mixture.likelihoods))
    return arrays | {"likelihoods": likelihoods, "measures": asdict(mixture.measures)}


def _loaded_mixture(model: HilbertModel, saved: Mapping[str, Any]) -> Mixture:
    likelihoods = as_likelihoods(json.loads(saved["likelihoods"]))
    arrays = {name: saved[name] for name in _OF_MIXTURE}
    return Mixture(
        model.kernels[0],
        likelihoods,
        cloud=model.sample.transform(),
        table=model.sample.points[0],
        measures=Measures(**saved["measures"]),
        **arrays,
    )


def _saved_lasso(function: LassoFunction) -> dict[str, Any]:
    kernel: Any = function.kernel
    return {
        "kernel": json.dumps(function.sample.without_rows(kernel).spec()),
        "coupling": function.coupling,
        "coef": function.coef,
        "intercept": function.intercept,
        "alpha": function.alpha,
        "labelled": function.labelled,
        "centres": function.free_centres,
        "units": function.units,
    }


def _loaded_lasso(spec: LassoSpec, sample: Sample, saved: Mapping[str, Any]) -> LassoFunction:
    kernel: Any = as_any_kernel(json.loads(saved["kernel"]))
    return LassoFunction(
        sample,
        sample.with_rows(kernel),
        spec.p,
        spec.scheme.sharp,
        coupling=saved["coupling"],
        coef=saved["coef"],
        intercept=saved["intercept"],
        alpha=saved["alpha"],
        labelled=saved["labelled"],
        free_centres=saved["centres"],
        units=saved["units"],
    )
