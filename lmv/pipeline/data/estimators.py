"""The estimator that a setting's `model` section stands for."""

import datetime
from collections.abc import Collection, Iterable, Iterator
from typing import Any, cast

from lmv.errors import InputError, choices, within
from lmv.estimators.base import Model, spec_of
from lmv.fitting.fitted import Spec
from lmv.fitting.positions import positions_in
from lmv.fitting.spec import HilbertSpec
from lmv.kernels.base import KERNELS
from lmv.kernels.operators import as_any_kernel
from lmv.pipeline.study.models import ModelType
from lmv.pipeline.study.settings import Setting, root
from lmv.rules import is_list
from lmv.specs import keys_of

Keys = dict[str, Any]
_NOT_OF_INPUTS = ("where", "targets", "curve_kernel", "grid")


class ModelBuilder(ModelType):
    def build(self, setting: Setting) -> Model:
        """Without the data, which is enough to check its keywords."""
        return self.estimator(setting.model, setting.data.view_patterns, {})

    def estimator(self, section: Keys, views: Collection[str], from_study: Keys) -> Model:
        """`from_study` offers keywords that the study sets. The class takes those that it has."""
        offered = {"starts": self.study.spec.starts, "views": [[i] for i in range(len(views))]}
        offered |= from_study
        keywords: Keys = {key: value for key, value in offered.items() if key in self.defaults}
        keywords |= {key: _with_days(value) for key, value in section.items() if key != "type"}
        if "grid" in self.defaults and keywords.get("grid") is None and "outputs" in offered:
            keywords["grid"] = positions_in(cast(list[str], offered["outputs"]))
        for key in self.roles.kernels:
            # A study's list is a sum, where the library's would be a kernel for each view.
            if keywords.get(key) is not None:
                with within(key):
                    keywords[key] = as_any_kernel(keywords[key])
        if self.has_views:
            if (named := keywords.pop("kernels", None)) is not None:
                with within("kernels"):
                    kernels = self._by_view(named, views, keywords.get("kernel"))
                    keywords["kernel"] = list(map(as_any_kernel, kernels))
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
        by_view = setting.model.get("kernels") if self.has_views else None
        shared = {k: v for k, v in setting.model.items() if by_view is None or k != "kernels"}
        return tuple(
            view
            for view in setting.data.view_patterns
            if not _has_domain((by_view or {}).get(view, shared))
        )

    def keyword(self, key: str) -> str:
        """The estimator's keyword that a study's key sets."""
        return "kernel" if root(key) == "kernels" and self.has_views else root(key)

    def specs_along(self, keys: list[str]) -> Iterator[Spec]:
        """A spec for each value that the sweep gives these keys."""
        for number in self.study.along(self.study.axes_with(keys)):
            yield spec_of(self.build(self.study.setting(number)))

    def learns(self, spec: Spec, outputs: int, censored: bool = False) -> bool:
        """Whether each fold may be a whole new fit, for its kernel or for its likelihood."""
        has_likelihood = isinstance(spec, HilbertSpec) and spec.closed_form and spec.likelihood
        needs_one = censored or self.study.spec.validation.groups or is_list(spec.bounds)
        return spec.learns(outputs) or bool(has_likelihood and needs_one)

    def region_columns(self) -> list[str]:
        """The columns, besides its inputs, that any setting reads."""
        structures = (spec.structure for spec in self.specs_along(["regions"]))
        return list(dict.fromkeys(c for each in structures for c in each.region_columns()))


def _has_domain(spec: Any) -> bool:
    if isinstance(spec, dict):
        spec = [value for key, value in spec.items() if key not in _NOT_OF_INPUTS]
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
