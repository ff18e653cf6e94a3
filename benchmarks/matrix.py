"""Every model, loss and main option through `fit`, `predict` and the intervals."""

import multiprocessing
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.semi_supervised import LabelSpreading
from threadpoolctl import threadpool_limits

from benchmarks.harness import Section, main, status_gb, timed
from benchmarks.jobs import INPUTS, JOBS, NEW

CAP = 45
"""Seconds after which a job is stopped, and the steps that it has not finished are left out."""
STEPS = ("fit", "predict", "intervals")
FIGURES = Path(__file__).parents[1] / "docs/matrix.csv"
_QUICK = 0.5  # seconds, below which a step is timed again


def steps(make, at, kind):
    """Yields each figure as it is measured."""
    X, y, model = at.X, at.y(kind), make(at)
    # Only a model that learns from unlabelled rows is given them.
    rows = (
        at.rows if isinstance(model, LabelSpreading) or getattr(model, "gamma_w", 0) else at.labels
    )
    shown = y[:rows].copy()
    shown[at.labels :] = -1 if kind == "classes" else np.nan
    Path("/proc/self/clear_refs").write_text("5")
    before = status_gb("VmRSS")

    def best(call):
        seconds, result = timed(call, 1)
        return timed(call) if seconds < _QUICK else (seconds, result)

    yield "fit", best(lambda: model.fit(X[:rows], shown))[0]
    seconds, predicted = best(lambda: model.predict(X[-NEW:]))
    yield "predict", seconds
    if kind in ("classes", "signs"):
        yield "error", np.mean((np.sign(predicted) if kind == "signs" else predicted) != y[-NEW:])
    else:
        yield "error", np.sqrt(np.mean(np.abs(predicted - y[-NEW:]) ** 2))
    yield "gb", status_gb("VmHWM") - before
    if unsure := getattr(model, "predict_interval", None) or getattr(model, "predict_proba", None):
        yield "intervals", timed(lambda: unsure(X[-NEW:]), 1)[0]
        yield "gb", status_gb("VmHWM") - before


def measured(*job):
    """In a process of its own, so that its memory can be told and it can be stopped."""
    found, (reader, writer) = {}, multiprocessing.Pipe(duplex=False)
    send = lambda: list(map(writer.send, steps(*job)))  # noqa: E731
    child = multiprocessing.get_context("fork").Process(target=send)
    child.start()
    writer.close()
    end = time.monotonic() + CAP
    try:
        while reader.poll(max(end - time.monotonic(), 0)):
            found.update([reader.recv()])
    except EOFError:
        pass
    child.kill()
    child.join()
    return found


def figures():
    rows = {}
    for job in JOBS:
        for name in job.inputs:
            row = measured(job.model, INPUTS[name], job.kind)
            if isinstance(job.peer, str):
                other = rows.get((job.peer, name), {})
            else:
                other = measured(job.peer, INPUTS[name], job.kind)
            row |= {f"peer_{key}": other.get(key) for key in (*STEPS, "error", "gb")}
            rows[job.name, name] = {"peer": job.peer_name or f"lmv: {job.peer}"} | row
            print(job.name, name, file=sys.stderr)
    return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["job", "input"]))


METHOD = f"""\
Each job runs on one thread, on three generated tables with three outputs or five classes: 300 × 6
with 100 labels, 5,000 × 6 with 1,000, and 300 × 3,000 with 100. A cell has the seconds of `fit`
and, in brackets, its ratio to the peer's. A job without a peer has one of lmv's as its baseline.
Those from "Squared loss" to "50 landmarks" have a fixed Gaussian and γ. [matrix.csv](matrix.csv)
adds `predict` and the intervals or probabilities at {NEW:,} new rows, the error, and the GB that a
job adds, all beside the peer's. A job is stopped after {CAP} s."""


def cell(row):
    fit, peer = row["fit"], row["peer_fit"]
    if np.isnan(fit):
        return f">{CAP}"
    return f"{fit:.2g}" + ("" if np.isnan(peer) else f" ({fit / peer:.1f})")


def section(table):
    cells = table.apply(cell, axis=1).unstack(fill_value="")
    rows = [
        [job.name, job.peer_name or job.peer, *cells.loc[job.name, list(INPUTS)]] for job in JOBS
    ]
    return Section("Every model and loss", METHOD, ["job", "peer or baseline", *INPUTS], rows)


def run(data):
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.filterwarnings("ignore", module="sklearn")
        table = figures()
    columns = ["peer", *(f"{p}{k}" for k in (*STEPS, "error", "gb") for p in ("", "peer_"))]
    table[columns].to_csv(FIGURES, float_format="%.3g")
    return [section(table)]


if __name__ == "__main__":
    main(run)
