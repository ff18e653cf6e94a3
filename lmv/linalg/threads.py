"""Using the cores on blocks of rows, with BLAS on one thread.

NumPy and SciPy each bring a BLAS whose idle threads spin. Small products that alternate between
the two run slower on many threads than on one.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import cast

from threadpoolctl import ThreadpoolController

from lmv.progress import slices, steps

_MOST_THREADS = 8  # each holds a block, and more would only wait for Python's lock


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # the controller knows only the libraries that are loaded

    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager[object]:
    return cast("AbstractContextManager[object]", _blas().limit(limits=1))


def for_blocks(
    fill: Callable[[slice], None], rows: int, width: int, what: str, least: int = 256
) -> None:
    """Call `fill` for each of `progress.blocks`, on as many threads as BLAS may use."""
    parts = slices(rows, width, least)
    allowed = min((pool.num_threads for pool in _blas().lib_controllers), default=1)
    with one_thread():
        # The first block builds whatever is cached, so that the threads only read it.
        alone = 1 if allowed > 1 else len(parts)
        for part in steps(parts[:alone], what):
            fill(part)
        threads = ThreadPoolExecutor(min(allowed, _MOST_THREADS))
        try:
            for future in steps([threads.submit(fill, part) for part in parts[alone:]], what):
                future.result()
        finally:
            threads.shutdown(cancel_futures=True)
