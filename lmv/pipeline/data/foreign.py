"""A scikit-learn estimator from plain data, such as `{type: sklearn.svm.SVR, C: 10}`."""

import functools
import importlib
import inspect
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, TargetTags

from lmv.errors import InputError, choices, within
from lmv.metrics import Metric
from lmv.pipeline.study.imports import Imports
from lmv.specs import require_known


def named_class(path: object, imports: Imports) -> Any:
    """The class with this dotted name. It must have `get_params`, so no other is ever called."""
    name, _, member = str(path).rpartition(".")
    if not all(part.isidentifier() for part in (*name.split("."), member)):
        raise InputError(
            f"{path!r} is no model type of lmv. Give one, or a class with its module, such as "
            "sklearn.svm.SVR."
        )
    try:
        module = imports.modules.get(name) or importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{error}. Install it, or list its file in `imports`.") from None
    cls = getattr(module, member, None)
    if not isinstance(cls, type):
        known = [attribute for attribute in dir(module) if attribute[:1].isupper()]
        raise InputError(f"{name} has no class {member!r}. {choices(member, known)}")
    if not hasattr(cls, "get_params"):
        raise InputError(f"{path} is no scikit-learn estimator: it has no `get_params`.")
    return cls


def build(spec: Any, imports: Imports, seed: int) -> Any:
    """Each mapping with a `type` becomes an object. An unset `random_state` is the seed."""
    if isinstance(spec, list):
        return [build(item, imports, seed) for item in spec]
    if not isinstance(spec, dict) or "type" not in spec:
        return spec
    with within("type"):
        cls = named_class(spec["type"], imports)
    known = inspect.signature(cls).parameters
    keywords = dict[str, Any]()
    nested = dict[str, Any]()
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values())
    for key in (key for key in spec if key != "type"):
        if not takes_any and "__" not in key:
            require_known(key, known, cls.__name__)
        with within(key, "."):
            value = build(spec[key], imports, seed)
        # YAML has no tuples, and some keywords take nothing else.
        wants_tuple = isinstance(value, list) and key in known and type(known[key].default) is tuple
        (nested if "__" in key else keywords)[key] = tuple(value) if wants_tuple else value
    try:
        estimator = cls(**keywords)
        if estimator.get_params(deep=False).get("random_state", seed) is None:
            nested["random_state"] = seed
        if nested:
            estimator.set_params(**nested)
        if hasattr(cls, "_parameter_constraints"):
            estimator._validate_params()  # scikit-learn would not do this until `fit`.
    except (TypeError, ValueError) as error:
        raise InputError(f"type: {error}") from None
    return estimator


def versions(spec: Any) -> dict[str, str]:
    """The versions of the packages that hold the classes in this specification."""
    packages: dict[str, str] = {}
    if isinstance(spec, dict) and "." in str(spec.get("type")):
        package = str(spec["type"]).partition(".")[0]
        packages[package] = _version(package)
    for child in (
        spec.values() if isinstance(spec, dict) else spec if isinstance(spec, list) else ()
    ):
        packages |= versions(child)
    return packages


@functools.cache
def _version(package: str) -> str:
    with suppress(PackageNotFoundError, ValueError):
        return "" if package == "lmv" else version(package)
    return ""


@dataclass(frozen=True)
class Abilities:
    """What an estimator can do, as far as it says."""

    kind: str | None
    joint: bool
    """Whether it takes several targets at once."""
    flat: bool
    """Whether it takes one target as a vector."""
    semi_supervised: bool

    @classmethod
    def of(cls, estimator: Any) -> "Abilities":
        tags = Tags(getattr(estimator, "_estimator_type", None), TargetTags(required=True))
        with suppress(AttributeError):
            tags = estimator.__sklearn_tags__()
        last = estimator.steps[-1][1] if isinstance(estimator, Pipeline) else estimator
        modules = (base.__module__ for base in type(last).__mro__)
        semi = any(module.startswith("sklearn.semi_supervised") for module in modules)
        targets = tags.target_tags
        return cls(tags.estimator_type, targets.multi_output, targets.single_output, semi)


def _will_have(estimator: Any, method: str) -> bool:
    """Whether it has this method once fitted. Only fitting picks a stack's final estimator."""
    undecided = getattr(estimator, "final_estimator", True) is None
    return hasattr(type(estimator) if undecided else estimator, method)


def require_fitting(estimator: Any, metric: Metric, name: str) -> None:
    """Refuse an estimator that cannot give what this metric scores."""
    class_name = type(estimator).__name__
    wanted = "classifier" if metric.classes else "regressor"
    if Abilities.of(estimator).kind not in (None, wanted) or not _will_have(estimator, "predict"):
        raise InputError(f"type: {class_name} is no {wanted}, as the study's model is. Give one.")
    ranks = name == "auc" and hasattr(estimator, "decision_function")
    if metric.probabilities and not (ranks or _will_have(estimator, "predict_proba")):
        raise InputError(f"type: this {class_name} has no `predict_proba`, which {name} needs.")
