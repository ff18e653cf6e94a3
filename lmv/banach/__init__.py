"""Group-lasso learning in a kernel Banach space."""

from lmv.banach.spaces import BanachSpace, Function, SharpFunction, Supremum

__all__ = ["BanachSpace", "Function", "SharpFunction", "Supremum"]
