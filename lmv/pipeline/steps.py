"""What the data, store and report rules do. They run inside Snakemake, which spares them
seconds of imports each. Only the step that needs zarr or Matplotlib loads it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from snakemake.exceptions import WorkflowError

from lmv.errors import plain_errors
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.files import write_whole
from lmv.pipeline.run.journal import Journal
from lmv.pipeline.run.plan import Plan
from lmv.pipeline.store.swap import replacing
from lmv.pipeline.workflow import Run


@contextmanager
def _step(run: Run, key: str, log: str) -> Iterator[None]:
    start = time.monotonic()
    try:
        with plain_errors(), run.workspaces[key].lock_step():
            yield
            Path(log).write_text(f"Done in {time.monotonic() - start:.1f} s.\n")
    except SystemExit as stop:  # Snakemake would wait for ever for a rule's thread that exits
        raise WorkflowError(stop.code) from None


def take_data(run: Run, key: str, log: str) -> None:
    workspace = run.workspaces[key]
    with _step(run, key, log):
        snapshot = run.checked.pop(key, None) or Snapshot.take(run.studies[key])
        workspace.plan.unlink(missing_ok=True)
        write_whole(workspace.snapshot, snapshot.packed())
        workspace.marker("data").write_text(run.fingerprints[key])


def write_store(run: Run, key: str, log: str) -> None:
    from lmv.pipeline.store.write import StoreWriter

    workspace = run.workspaces[key]
    with _step(run, key, log):
        snapshot = Snapshot.unpacked(workspace.snapshot.read_bytes())
        plan = Plan.unpacked(workspace.plan.read_bytes())
        writer = StoreWriter(snapshot, plan, Journal(workspace.journal))
        with replacing(workspace) as path:
            writer.write(path, workspace.marker("data").read_text())
        workspace.marker("store").touch()


def draw_report(run: Run, key: str, log: str) -> None:
    from lmv.pipeline.report.page import render

    workspace = run.workspaces[key]
    with _step(run, key, log):
        page = render(workspace.store).encode()
        # Snakemake owns the marker, a copy for `snakemake --report`, and deletes it on a rerun.
        for path in (workspace.report, workspace.marker("report")):
            write_whole(path, page, durable=True)
