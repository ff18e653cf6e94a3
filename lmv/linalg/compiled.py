"""Inner loops that Numba compiles. A process that runs none of them never imports it."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

NOTICE = "lmv compiles its inner loops. This takes some seconds, once after an install."

# Sums may be reordered, so that they vectorise. The loops are given finite numbers alone.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "nogil": True}


_SIGNATURES: dict[Callable[..., Any], str] = {}


def compiled(signature: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Compile a function at its first call. With its types fixed, it is never compiled again."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        _SIGNATURES[function] = signature

        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            result: T = _machine_code(function)(*args, **kwargs)
            return result

        return call

    return decorate


@cache
def _machine_code(function: Callable[..., Any]) -> Any:
    dispatcher = _dispatcher(function)
    if dispatcher.stats.cache_misses:  # compile all at once, so that no later job has to wait
        for other in _SIGNATURES:
            _dispatcher(other)
    return dispatcher


@cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    import numba
    from filelock import FileLock
    from numba.core import event

    lock: AbstractContextManager[object]
    try:
        # Numba keeps its cache beside the source or, where that is read-only, in the user's home.
        dispatcher = numba.njit(function, cache=True, **_OPTIONS)
        # Workers that start together wait for the first one, and then load what it has compiled.
        lock = FileLock(Path(dispatcher.stats.cache_path) / "compiling.lock", mode=0o666)
    except RuntimeError:  # no folder can be written to
        dispatcher = numba.njit(function, **_OPTIONS)
        lock = nullcontext()

    class Notice(event.Listener):
        def on_start(self, _event: object) -> None:
            _announce()

        def on_end(self, _event: object) -> None:
            pass

    with lock, event.install_listener("numba:run_pass", Notice()):
        dispatcher.compile(_SIGNATURES[function])
    dispatcher.disable_compile()
    return dispatcher


@cache
def _announce() -> None:
    print(NOTICE, file=sys.stderr, flush=True)
