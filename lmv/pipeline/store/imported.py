"""A stored model that rests on the user's own classes. The store names them, and holds no code."""

from typing import Any

from lmv.errors import InputError
from lmv.estimators.base import MODELS
from lmv.kernels.base import KERNELS
from lmv.losses import LOSSES
from lmv.pipeline.study.imports import texts


def require_imports(imported: dict[str, dict[str, Any]], model: dict[str, Any]) -> None:
    """Refuse a `model` section that names a class which nobody has imported here."""
    for registry in (KERNELS, LOSSES, MODELS):
        classes = imported.get(registry.family, {})
        for name in texts(model):
            if name not in classes or name in registry.types:
                continue
            file = classes[name]["file"]
            raise InputError(
                f"this model needs the {registry.family} {name!r} of {file}, and a store runs no "
                f"code. Give --import {file}, or `imports=[{file!r}]` to `load_model`."
            )
