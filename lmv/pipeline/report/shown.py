"""What `lmv show` prints. A run caches the lines, which saves the command seconds of imports."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.versions import code_hash
from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.store.swap import identity


def keep_lines(workspace: Workspace) -> None:
    from lmv.pipeline.report.text import store_lines

    cached = {"of": _state(workspace), "lines": store_lines(workspace.store)}
    write_whole(workspace.shown, json.dumps(cached).encode())


def shown_lines(store: Path) -> list[str]:
    workspace = Workspace.of_store(store)
    with suppress(OSError, ValueError):
        cached = json.loads(workspace.shown.read_bytes())
        if cached["of"] == _state(workspace):
            return list(cached["lines"])

    from lmv.pipeline.report.status import unfinished
    from lmv.pipeline.report.text import store_lines

    lines = unfinished(workspace)
    if not lines:
        return store_lines(store)
    return [*lines, "", "The last finished run:", *store_lines(store)] if store.exists() else lines


def _state(workspace: Workspace) -> Any:
    """The cache's key. It changes with the store, with lmv, and when a run with work starts."""
    return str([identity(workspace.store), identity(workspace.marker("data")), code_hash(())])
