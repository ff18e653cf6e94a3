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
    """Only a class with scikit-learn's `get_params` is ever called."""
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
    if not isinstance(cls := getattr(module, member, None), type):
        known = [own for own in dir(module) if own[:1].isupper()]
        raise InputError(f"{name} has no class {member!r}. {choices(member, known)}")
    if not hasattr(cls, "get_params"):
        raise InputError(f"{path} is no scikit-learn estimator: it has no `get_params`.")
    return cls


def build(spec: Any, imports: Imports, seed: int) -> Any:
    """Each mapping with a `type` becomes an object. An unset `random_state` is the seed."""
    if isinstance(spec, list):
        return [build(own, imports, seed) for own in spec]
    if not isinstance(spec, dict) or "type" not in spec:
        return spec
    with within("type"):
        cls = named_class(spec["type"], imports)
    known, keywords, nested = inspect.signature(cls).parameters, dict[str, Any](), dict[str, Any]()
    takes_any = any(own.kind is own.VAR_KEYWORD for own in known.values())
    for key in (key for key in spec if key != "type"):
        if not takes_any and "__" not in key:
            require_known(key, known, cls.__name__)
        with within(key, "."):
            value = build(spec[key], imports, seed)
        # YAML has no tuples, and some keywords take nothing else.
        paired = isinstance(value, list) and key in known and type(known[key].default) is tuple
        (nested if "__" in key else keywords)[key] = tuple(value) if paired else value
    try:
        made = cls(**keywords)
        if made.get_params(deep=False).get("random_state", seed) is None:
            nested["random_state"] = seed
        if nested:
            made.set_params(**nested)
        if hasattr(cls, "_parameter_constraints"):
            made._validate_params()  # which scikit-learn leaves to `fit`
    except (TypeError, ValueError) as error:
        raise InputError(f"type: {error}") from None
    return made


def versions(spec: Any) -> dict[str, str]:
    """Of the packages that hold the classes."""
    found: dict[str, str] = {}
    if isinstance(spec, dict) and "." in str(spec.get("type")):
        package = str(spec["type"]).partition(".")[0]
        found[package] = _version(package)
    for own in spec.values() if isinstance(spec, dict) else spec if isinstance(spec, list) else ():
        found |= versions(own)
    return found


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
        modules = (own.__module__ for own in type(last).__mro__)
        semi = any(own.startswith("sklearn.semi_supervised") for own in modules)
        targets = tags.target_tags
        return cls(tags.estimator_type, targets.multi_output, targets.single_output, semi)


def _will_have(estimator: Any, method: str) -> bool:
    """A stack has its methods only once it is fitted, since that picks its final estimator."""
    undecided = getattr(estimator, "final_estimator", True) is None
    return hasattr(type(estimator) if undecided else estimator, method)


def require_fitting(estimator: Any, metric: Metric, name: str) -> None:
    """Refuse one that cannot give what this metric scores."""
    own, wanted = type(estimator).__name__, "classifier" if metric.classes else "regressor"
    if Abilities.of(estimator).kind not in (None, wanted) or not _will_have(estimator, "predict"):
        raise InputError(f"type: {own} is no {wanted}, as the study's model is. Give one.")
    ranks = name == "auc" and hasattr(estimator, "decision_function")
    if metric.probabilities and not (ranks or _will_have(estimator, "predict_proba")):
        raise InputError(f"type: this {own} has no `predict_proba`, which {name} needs.")
