"""Putting a new store in the old one's place, so that one of them is always whole."""

import ctypes
import json
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from lmv.errors import InputError
from lmv.pipeline.run.files import flush
from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.store.variables import FORMAT_VERSION

T = TypeVar("T")

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_READ_ATTEMPTS = 50
_PAUSE_SECONDS = 0.02


def attributes(store: Path) -> dict[str, Any]:
    """A store's attributes without the cost of opening it. A missing or torn one has none."""
    try:
        return dict(json.loads((store / ".zmetadata").read_bytes())["metadata"][".zattrs"])
    except (OSError, ValueError, KeyError):
        return {}


def is_summary(store: Path) -> bool:
    return attributes(store).get("kind") == "summary"


def require_replaceable(store: Path) -> None:
    """Only a store that this release could have written is ever replaced."""
    if attributes(store).get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{store} was written by a later lmv. Upgrade lmv, or move that store.")
    empty = not store.exists() or (store.is_dir() and not any(store.iterdir()))
    written_by_lmv = (store / "best_objective").is_dir() or (store / "model_bytes").is_dir()
    if not (empty or written_by_lmv or is_summary(store)):
        raise InputError(
            f"{store} is in the way, and is no lmv store. Move it, or rename the study."
        )


@contextmanager
def replacing(workspace: Workspace) -> Iterator[Path]:
    """Gives the path at which to build the new store, and then swaps it in."""
    new = workspace.new_store
    old = workspace.old_store
    repair(workspace)
    try:
        yield new
        with ThreadPoolExecutor(32) as threads:  # the disk takes many flushes in one go
            list(threads.map(flush, [*new.rglob("*"), new]))
        require_replaceable(workspace.store)
        if not _exchange(new, workspace.store):
            if workspace.store.exists():
                workspace.store.rename(old)
            new.rename(workspace.store)
        flush(workspace.out)
    finally:
        repair(workspace)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths atomically, if both exist and the file system can. Python has no such call."""
    if call := getattr(ctypes.CDLL(None), "renameat2", None):
        return not call(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE)
    return False


def repair(workspace: Workspace) -> None:
    """Undo a swap that broke off between its two renames, and remove what is left over."""
    new = workspace.new_store
    old = workspace.old_store
    # Once the new store has moved in, the old one may be half deleted and must not come back.
    if old.exists() and new.exists() and not workspace.store.exists():
        old.rename(workspace.store)
    for leftover in (old, new):
        shutil.rmtree(leftover, ignore_errors=True)


def steadily(store: Path, read: Callable[[], T]) -> T:
    """Return what `read` gives, and read again if a rerun replaces the store meanwhile."""
    for _ in range(_READ_ATTEMPTS):
        before = identity(store)
        try:
            result = read()
            if identity(store) == before:
                return result
        except Exception:
            midway = before is None and Workspace.of_store(store).old_store.exists()
            if not midway and identity(store) == before:
                raise
        time.sleep(_PAUSE_SECONDS)
    raise InputError(f"{store} is being replaced. Wait for its study's run, or run that again.")


def identity(store: Path) -> tuple[int, int] | None:
    try:
        status = store.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns
