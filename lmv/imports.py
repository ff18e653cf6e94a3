"""Importing the large libraries without the garbage collector, which takes a fifth of that time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def frozen_imports() -> Iterator[None]:
    """What is made inside stays, so the collector walks through it neither now nor later."""
    gc.collect()  # or the data that were checked before would stay too
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
