"""What `lmv show` prints. A run keeps the lines, which spares the command seconds of imports."""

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

    kept = {"of": _state(workspace), "lines": store_lines(workspace.store)}
    write_whole(workspace.shown, json.dumps(kept).encode())


def shown_lines(store: Path) -> list[str]:
    workspace = Workspace.of_store(store)
    with suppress(OSError, ValueError):
        if (kept := json.loads(workspace.shown.read_bytes()))["of"] == _state(workspace):
            return list(kept["lines"])

    from lmv.pipeline.report.status import unfinished
    from lmv.pipeline.report.text import store_lines

    if not (lines := unfinished(workspace)):
        return store_lines(store)
    return [*lines, "", "The last finished run:", *store_lines(store)] if store.exists() else lines


def _state(workspace: Workspace) -> Any:
    """It changes with the store, with the start of a run that has work to do, and with lmv."""
    return str([identity(workspace.store), identity(workspace.marker("data")), code_hash(())])
