"""Progress bars for fits that turn out to be long."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

DELAY = 3.0
"""Seconds after which the bars appear."""

_BARS: "ContextVar[Progress | None]" = ContextVar("bars", default=None)


@contextmanager
def shown(what: str) -> Iterator[None]:
    """Show the `steps` taken inside, on a terminal. A worker's threads stay silent."""
    watched = sys.stderr is not None and sys.stderr.isatty()
    if not watched or threading.current_thread() is not threading.main_thread():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bars.add_task(what, total=None)
    timer = threading.Timer(DELAY, bars.start)
    token = _BARS.set(bars)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        _BARS.reset(token)
        bars.live.stop()


def steps(items: Sequence[T], what: str) -> Iterator[T]:
    """The items, with a bar while they last."""
    bars = _BARS.get()
    if bars is None or len(items) < 2:
        yield from items
        return
    task = bars.add_task(what, total=len(items))
    try:
        for item in items:
            yield item
            bars.advance(task)
    finally:
        bars.remove_task(task)


def slices(rows: int, width: int, least: int = 256) -> list[slice]:
    """Slices that cut a matrix of this shape into blocks that stay in the processor's cache."""
    step = max(least, 2**19 // max(width, 1))
    return [slice(start, start + step) for start in range(0, rows, step)]


def blocks(rows: int, width: int, what: str, least: int = 256) -> Iterator[slice]:
    """Those slices, with a bar."""
    return steps(slices(rows, width, least), what)
