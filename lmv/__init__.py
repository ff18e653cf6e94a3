"""Localised multiview and group-lasso kernel learning.

The public names are listed in __init__.pyi. Each is imported when it is first used.
"""

from importlib.metadata import version

import lazy_loader

__version__ = version("lmv")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
