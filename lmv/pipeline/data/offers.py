"""A study says how its labels were measured. A model gets as much of that as it can honour."""

from dataclasses import replace

from lmv.fitting.fit import check
from lmv.fitting.fitted import Spec
from lmv.fitting.inputs import Preparation
from lmv.fitting.measured import Measured, Unhonoured


def offered(spec: Spec, prepared: Preparation, y: Measured, is_rival: bool = False) -> Measured:
    """Groups also serve the validation, so a model that has no place for them goes without.

    A rival that cannot censor takes each limit for a value, as scikit-learn's models must.
    """
    if y.groups is None and not (is_rival and y.censored is not None):
        return y
    try:
        check(spec, prepared, y)
    except Unhonoured:
        return replace(y, groups=None, censored=None if is_rival else y.censored)
    return y
