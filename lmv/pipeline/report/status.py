"""What the journal says about a study: before a run, and while one is unfinished."""

from collections import Counter

import numpy as np
from rich.filesize import decimal

from lmv.pipeline.data.size import store_bytes
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.journal import Journal
from lmv.pipeline.run.plan import Plan
from lmv.pipeline.run.selection import Selection
from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.store.swap import attributes
from lmv.pipeline.study.settings import Study


def forecast(snapshot: Snapshot, workspace: Workspace) -> list[str]:
    """How much a run would reuse and compute, and why. Nothing is written."""
    with snapshot.opened() as cases:
        plan = Plan.of(cases, snapshot.memory)
        journal = Journal(workspace.journal)
    keys = plan.keys
    succeeded = journal.entries[~journal.entries["failed"]]
    same_code = succeeded[np.isin(succeeded["code"], keys["code"])]
    unchanged = np.isin(keys["code"], succeeded["code"])
    reasons = {
        "reused": journal.done(keys["key"]),
        "new: they failed last time": journal.find(keys["key"]) >= 0,
        "new: the number of starts changed, and finished starts are reused": np.isin(
            keys["search"], succeeded["search"]
        ),
        "stale: the metric, the folds, `history` or the memory changed": unchanged
        & np.isin(keys["name"], same_code["name"][np.isin(same_code["data"], keys["data"])]),
        "stale: the data changed": unchanged & np.isin(keys["name"], same_code["name"]),
        "stale: the code of lmv, its libraries or an import changed": np.isin(
            keys["name"], succeeded["name"]
        ),
        "new: not in the journal": np.ones(len(keys), bool),
    }
    # Each setting is counted under the first reason that applies to it.
    counts = np.bincount(np.argmax(list(reasons.values()), axis=0), minlength=len(reasons))
    totals: Counter[str] = Counter()
    for reason, count in zip(reasons, counts.tolist(), strict=True):
        totals[reason.partition(":")[0]] += count
    size = store_bytes(cases.study, snapshot.largest())
    summary = ", ".join(f"{count:,} {kind}" for kind, count in totals.items())
    return [
        f"{workspace.name}: {len(keys):,} settings: {summary}",
        *(f"  {n:,} {why}" for why, n in zip(reasons, counts, strict=True) if n and ":" in why),
        f"  {workspace.store} will take about {decimal(round(size))} before compression",
    ]


def unfinished(workspace: Workspace) -> list[str]:
    """How far the last run has come with each data set whose store is not there yet."""
    return [line for name in workspace.datasets() for line in _progress(workspace.part(name))]


def _progress(workspace: Workspace) -> list[str]:
    try:
        started = workspace.marker("data").read_text()
        plan = Plan.unpacked(workspace.plan.read_bytes())
        study = Study(Snapshot.unpacked(workspace.snapshot.read_bytes()).study)
    except (FileNotFoundError, TypeError):  # no run, or one of a release with other files
        return []
    if started == attributes(workspace.store).get("fingerprint"):
        return []
    journal = Journal(workspace.journal)
    selection = Selection(study, plan, journal)
    done = selection.succeeded.sum()
    tried = (selection.entries >= 0).sum()
    lines = [
        f"{workspace.name}: an unfinished run has solved {done:,} of {study.size:,} settings, "
        f"and {tried - done:,} failed. `lmv run` carries on with it."
    ]
    for number in selection.winners[selection.succeeded[selection.winners]][:10]:
        record = journal.record(selection.entries[number])
        lines.append(
            f"  best so far: {study.describe(number) or 'the only setting'}: validation "
            f"{study.spec.metric} "
            f"{record.get('validation_error', np.nan):.4g}, "
            f"objective {record['best_objective']:.10g}"
        )
    return lines
