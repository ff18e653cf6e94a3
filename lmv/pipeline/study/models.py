"""The keys that a study's model type allows, and their defaults."""

import inspect
from dataclasses import asdict
from typing import Any

from sklearn.base import ClassifierMixin

from lmv.errors import InputError, choices, within
from lmv.estimators.base import MODELS, roles_of
from lmv.metrics import METRICS
from lmv.pipeline.study.settings import DATA_KEYS, Study, root
from lmv.specs import require_known

_SET_ELSEWHERE = {
    "starts": "`starts` at the top level",
    "random_state": "`seeds` at the top level",
    "views": "`data.views`",
    "inputs": "`data.inputs`",
    "outputs": "`data.targets`",
    "unlabelled": "`data.missing`",
}


class ModelType:
    """A study's estimator class, with the study's names for its keywords."""

    def __init__(self, study: Study) -> None:
        with within("model.type"):
            if "type" not in study.spec.model:
                raise InputError(f"this key is missing. {choices('', MODELS.types)}")
            self.cls = MODELS.named(study.spec.model["type"])
        self.study = study
        self.roles = roles_of(self.cls)
        self.defaults = {k: p.default for k, p in inspect.signature(self.cls).parameters.items()}
        self.classifies = issubclass(self.cls, ClassifierMixin)
        suitable = [name for name, metric in METRICS.items() if metric.classes == self.classifies]
        balanced = self.classifies and study.spec.model.get("class_weight") == "balanced"
        self.metric = study.spec.metric or ("balanced_error" if balanced else suitable[0])
        if self.metric not in suitable:
            remedy = f"Use {' or '.join(suitable)}."
            raise InputError(f"metric: {self.metric!r} does not fit this model. {remedy}")
        self.keys = [key for key in self.defaults if key not in _SET_ELSEWHERE]
        self.has_views = "views" in self.defaults
        self.view_names: list[str] = []
        if self.has_views:
            self.keys.append("kernels")
            self.view_names = [view for data in study.variants for view in data.view_patterns]
        for key in study.spec.model:
            self._check_key("model", key, ["type", *self.keys])
        for key in study.spec.sweep:
            self._check_key("sweep", root(key), [*self.keys, *DATA_KEYS])

    def _check_key(self, section: str, key: str, known: list[str]) -> None:
        with within(section, "."):
            if key not in known and key in _SET_ELSEWHERE:
                raise InputError(f"{key}: this key belongs elsewhere. Use {_SET_ELSEWHERE[key]}.")
            require_known(key, known, f"type {self.cls.name}")

    def resolved_study(self) -> dict[str, Any]:
        """The study with its defaults written out, so that it means the same in any release."""
        spec = self.study.spec
        data = self.study.variants[0]
        model = {key: value for key, value in self.defaults.items() if key in self.keys}
        # A swept field of no named kernel is the Gaussian's.
        fields = {root(key) for key in spec.sweep if "." in key} & {"kernel", "kernels"}
        model |= {key: "gaussian" for key in fields if model.get(key) == "auto"} | spec.model
        if self.has_views and isinstance(model.get("kernels", {}), dict):
            model |= self._view_kernels(model)
        return asdict(spec) | {
            "data": {"standardize": data.standardize, "transform": data.transform} | spec.data,
            "model": model,
            "metric": self.metric,
        }

    def _view_kernels(self, model: dict[str, Any]) -> dict[str, Any]:
        """A view whose kernel is swept starts from the shared one."""
        sweep = self.study.spec.sweep
        swept = [v for v in self.view_names if any(k.startswith(f"kernels.{v}.") for k in sweep)]
        shared = "gaussian" if model["kernel"] == "auto" else model["kernel"]
        by_view = dict.fromkeys(swept, shared) | model.get("kernels", {})
        for key in sweep if set(by_view) >= set(self.view_names) else ():
            if root(key) == "kernel":
                raise InputError(
                    f"sweep.{key}: every view has a kernel of its own, so this would change "
                    f"nothing. Sweep kernels.{self.view_names[0]}{key.removeprefix('kernel')}."
                )
        return {"kernels": by_view} if by_view else {}
