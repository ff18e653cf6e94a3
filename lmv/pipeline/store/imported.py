"""A stored model that rests on the user's own classes. The store names them, and holds no code."""

from typing import Any

import numpy as np

from lmv.errors import InputError
from lmv.estimators.base import MODELS, Model
from lmv.kernels.base import KERNELS
from lmv.losses import LOSSES
from lmv.pipeline.run.jobs import probe
from lmv.pipeline.study.imports import texts

_SAME = 1e-7  # of a kernel's values, on another machine


def require_imports(imported: dict[str, dict[str, Any]], model: dict[str, Any]) -> None:
    """Refuse a `model` section that names a class which nobody has imported here."""
    for registry in (KERNELS, LOSSES, MODELS):
        own = imported.get(registry.family, {})
        for name in (name for name in texts(model) if name in own and name not in registry.types):
            file = own[name]["file"]
            raise InputError(
                f"this model needs the {registry.family} {name!r} of {file}, and a store runs no "
                f"code. Give --import {file}, or `imports=[{file!r}]` to `load_model`."
            )


def require_same_kernels(model: Model[Any], stored: Any) -> None:
    """The stored coefficients would give other predictions with an edited kernel."""
    found = probe(model.kernel_sets())
    if not np.allclose(found, stored, rtol=_SAME, atol=_SAME * np.abs(stored).max()):
        raise InputError(
            "the imported kernel gives other values than when this model was fitted. Import the "
            "file as it was then, or run the study again."
        )
