"""The estimator that a setting's `model` section stands for."""

import datetime
import inspect
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from sklearn.base import ClassifierMixin

from lmv.errors import InputError, choices, within
from lmv.estimators.base import MODELS, Model
from lmv.kernels import Kernel, as_kernel
from lmv.kernels.base import KERNELS
from lmv.pipeline.study.schema import Metric
from lmv.pipeline.study.settings import DATA_KEYS, Setting, Study, root
from lmv.specs import keys_of, require_known

_SET_ELSEWHERE = {
    "starts": "`starts` at the top level",
    "random_state": "`seeds` at the top level",
    "views": "`data.views`",
    "inputs": "`data.inputs`",
    "outputs": "`data.targets`",
}


class ModelType:
    """A study's estimator class, with the study's names for its keywords."""

    def __init__(self, study: Study) -> None:
        name = study.spec.model.get("type")
        if not isinstance(name, str) or name not in MODELS:
            cause = "this key is missing" if name is None else f"{name!r} is no model type"
            raise InputError(f"model.type: {cause}. {choices(name, MODELS)}")
        self.study, self.cls = study, MODELS[name]
        self.defaults = {k: p.default for k, p in inspect.signature(self.cls).parameters.items()}
        self.classifies = issubclass(self.cls, ClassifierMixin)
        fitting: list[Metric] = ["error_rate"] if self.classifies else ["rmse", "mae"]
        self.metric = study.spec.metric or fitting[0]
        if self.metric not in fitting:
            remedy = f"Use {' or '.join(fitting)}."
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
                raise InputError(
                    f"{key}: this key does not belong here. Use {_SET_ELSEWHERE[key]}."
                )
            require_known(key, known, f"type {self.cls.name}")

    def build(self, setting: Setting) -> Model[Any]:
        """Before the data are read, its keywords can be checked against the views' count."""
        views = setting.data.view_patterns
        return self.estimator({**setting.model, "views": [[i] for i in range(len(views))]}, views)

    def estimator(self, section: dict[str, Any], views: Iterable[str]) -> Model[Any]:
        """The class takes those that it has of a `model` section's keys and of the study's own."""
        offered = {"starts": self.study.spec.starts, **section}
        keywords = {k: v for k, v in offered.items() if k in _SET_ELSEWHERE and k in self.defaults}
        keywords |= {k: _with_days(v) for k, v in section.items() if k in self.keys}
        for key in self.cls.kernel_keys:
            # A study's list is a sum, where the library's would be a kernel for each view.
            if keywords.get(key) is not None:
                with within(key):
                    keywords[key] = as_kernel(keywords[key])
        if self.has_views:
            if (own := keywords.pop("kernels", None)) is not None:
                with within("kernels"):
                    kernels = self._by_view(own, views, keywords.get("kernel"))
                    keywords["kernel"] = list(map(as_kernel, kernels))
            if isinstance(weights := keywords.get("view_weights"), dict):
                with within("view_weights"):
                    keywords["view_weights"] = self._by_view(weights, views, None)
        return self.cls(**keywords)

    def _by_view(self, given: Any, views: Iterable[str], default: Any) -> list[Any]:
        if not isinstance(given, dict) or not any(self.view_names):
            raise InputError("this must map the names in `data.views` to their values.")
        for view in given:
            if view not in self.view_names:
                raise InputError(f"there is no view {view!r}. {choices(view, self.view_names)}")
        return [given.get(view, default) for view in views]

    def standardized_views(self, setting: Setting) -> tuple[str, ...]:
        """A kernel with a `domain` takes its inputs in the file's units."""
        if not setting.data.standardize:
            return ()
        own = setting.model.get("kernels") if self.has_views else None
        shared = {k: v for k, v in setting.model.items() if own is None or k != "kernels"}
        return tuple(
            view
            for view in setting.data.view_patterns
            if not _has_domain((own or {}).get(view, shared))
        )

    def keyword(self, key: str) -> str:
        """The estimator's keyword that a study's key sets."""
        return "kernel" if root(key) == "kernels" and self.has_views else root(key)

    def region_columns(self) -> list[str]:
        """The columns, besides its inputs, that any setting reads."""
        numbers = self.study.along(self.study.axes_with(["regions"]))
        models = (self.build(self.study.setting(number)) for number in numbers)
        return list(dict.fromkeys(column for model in models for column in model.region_columns()))

    def resolved_study(self) -> dict[str, Any]:
        """The study with its defaults written out, so that it means the same in any release."""
        spec, data = self.study.spec, self.study.variants[0]
        model = {
            key: value.spec() if isinstance(value, Kernel) else value
            for key, value in self.defaults.items()
            if key in self.keys
        } | spec.model
        if self.has_views and isinstance(model.get("kernels", {}), dict):
            model |= self._own_kernels(model)
        return asdict(spec) | {
            "data": {"standardize": data.standardize, "transform": data.transform} | spec.data,
            "model": model,
            "metric": self.metric,
        }

    def _own_kernels(self, model: dict[str, Any]) -> dict[str, Any]:
        """A view whose kernel is swept starts from the shared one."""
        sweep = self.study.spec.sweep
        swept = [v for v in self.view_names if any(k.startswith(f"kernels.{v}.") for k in sweep)]
        own = dict.fromkeys(swept, model["kernel"]) | model.get("kernels", {})
        for key in sweep if set(own) >= set(self.view_names) else ():
            if root(key) == "kernel":
                raise InputError(
                    f"sweep.{key}: every view has a kernel of its own, so this would change "
                    f"nothing. Sweep kernels.{self.view_names[0]}{key.removeprefix('kernel')}."
                )
        return {"kernels": own} if own else {}


def _has_domain(spec: Any) -> bool:
    if isinstance(spec, dict):
        spec = [value for key, value in spec.items() if key not in ("where", "targets")]
    if isinstance(spec, list):
        return any(map(_has_domain, spec))
    return spec in KERNELS.types and "domain" in keys_of(KERNELS.types[spec])


def _with_days(spec: Any, dates: bool = False) -> Any:
    """Dates among a `domain`'s or a range's ends become days since 1970, as date columns do."""
    if isinstance(spec, dict):
        return {k: _with_days(v, k in ("domain", "from", "to")) for k, v in spec.items()}
    if isinstance(spec, list):
        return [_with_days(value, dates) for value in spec]
    if not (dates and isinstance(spec, str)):
        return spec
    try:
        since = datetime.datetime.fromisoformat(spec) - datetime.datetime(1970, 1, 1)
    except (ValueError, TypeError):
        return spec  # the keyword's own rule says what is wrong
    return since / datetime.timedelta(days=1)
