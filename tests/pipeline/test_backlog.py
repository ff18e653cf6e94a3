import numpy as np
import pytest

from lmv.pipeline.run.cluster.backlog import Backlog


@pytest.mark.parametrize("seed", range(30))
def test_every_job_lands_once_whatever_dies(seed):
    rng = np.random.default_rng(seed)
    runs = np.sort(rng.integers(0, 80, 200))
    killers = set(rng.choice(200, 2).tolist()) if seed % 2 else set()
    backlog, slots, running, done, failed = Backlog(runs), set(range(5)), {}, [], []
    while len(backlog) or running:
        for slot in slots - running.keys():
            if any(batch.alone for batch in running.values()):
                break
            if batch := backlog.take(slot, slots, all_idle=not running):
                running[slot] = batch
        slot = rng.choice(list(running)).item()
        batch = running.pop(slot)
        if killers & set(batch.jobs) or (not batch.deaths and rng.random() < 0.1):
            slots = slots - {slot} | {max(slots) + 1}
            failed += [] if backlog.died(batch) else batch.jobs
            continue
        if batch.deaths < 2:  # a path is split only to find which of its jobs kills workers
            assert batch.jobs.start == 0 or runs[batch.jobs.start - 1] != runs[batch.jobs.start]
        last = runs[rng.choice(batch.jobs)]
        finished = [job for job in batch.jobs if runs[job] <= last]
        backlog.finished(slot, batch, len(finished))
        done += finished
    assert set(failed) == killers
    assert sorted(done + failed) == list(range(200))


def test_workers_keep_to_stretches_of_their_own():
    backlog, taken = Backlog(np.arange(1000)), {"a": [], "b": []}
    while len(backlog) > 10:
        for slot, jobs in taken.items():
            batch = backlog.take(slot, taken.keys(), all_idle=False)
            backlog.finished(slot, batch, len(batch.jobs))
            jobs += batch.jobs
    assert all(np.count_nonzero(np.diff(jobs) != 1) <= 1 for jobs in taken.values())
