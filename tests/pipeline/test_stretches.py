"""What goes into each task, with threads and deaths that are only simulated."""

import math

import numpy as np
import pytest

from lmv.pipeline.run.cluster.dispatch import _TURN_SECONDS, task_seconds
from lmv.pipeline.run.cluster.stretches import Stretches
from lmv.pipeline.run.cluster.work import Work


def fill(stretches, running, threads):
    while len(running) < threads and (stretch := stretches.take(running)):
        running.append(stretch)
    return running


@pytest.mark.parametrize("seed", range(30))
def test_every_job_lands_once_and_only_killers_fail(seed):
    rng = np.random.default_rng(seed)
    runs = np.sort(rng.integers(0, 80, 200))
    killers = set(rng.choice(200, 2).tolist()) if seed % 2 else set()
    stretches, running, done, failed, suspected = Stretches(runs), [], [], [], set()
    while fill(stretches, running, rng.integers(1, 6)):
        stretch = running.pop(rng.integers(len(running)))
        jobs = set(stretch.task)
        whole_runs = set(np.flatnonzero(np.isin(runs, runs[stretch.task])).tolist())
        assert jobs == whole_runs or jobs <= suspected
        assert stretch.attempt != "alone" or not running
        blamed_for_a_neighbour = running and rng.random() < 0.2
        if killers & jobs or blamed_for_a_neighbour:
            suspected |= jobs
            failed += [] if stretches.isolate(stretch) else jobs
            continue
        last = runs[rng.choice(stretch.task)]
        finished = [job for job in stretch.task if runs[job] <= last]
        stretches.least_seconds = seed // 10 * rng.uniform(0, 9)
        if crowded := stretch.attempt != "alone" and rng.random() < 0.1:
            finished = finished[: rng.integers(len(finished))]
            suspected |= set(range(200))  # a run may now be in two parts
        stretches.resume(stretch, len(finished), "worker", len(finished), crowded)
        done += finished
    assert set(failed) == killers
    assert sorted(done + failed) == list(range(200))


def test_workers_keep_to_stretches_of_their_own():
    stretches = Stretches(np.arange(1000))
    running = fill(stretches, [], 2)
    taken = {"a": [], "b": []}
    while sum(map(len, taken.values())) < 990:
        for worker, jobs in taken.items():
            stretch = running.pop(0)
            assert stretch.worker == (worker if jobs else None)
            jobs += stretch.task
            stretches.resume(stretch, len(stretch.task), worker)
            fill(stretches, running, 2)
    assert all((np.diff(jobs) == 1).all() for jobs in taken.values())


def test_a_free_thread_does_not_wait_for_a_slow_task_to_share_its_stretch():
    stretches = Stretches(np.arange(100))
    slow, done = stretches.take([]), []
    while stretch := stretches.take([slow]):
        done += stretch.task
        stretches.resume(stretch, len(stretch.task), "fast")
    assert sorted(done) == list(range(1, 100))


def test_tasks_grow_with_cheap_jobs_and_shrink_with_dear_ones():
    stretches, sizes = Stretches(np.arange(100_000)), []
    for time_for in [10_000] * 7 + [3, 3, 3]:
        stretch = stretches.take([])
        sizes.append(len(stretch.task))
        stretches.resume(stretch, min(time_for, sizes[-1]), "worker")
    assert sizes == [1, 4, 16, 64, 256, 1000, 1000, 1000, 3, 12]


def test_a_large_pool_gets_tasks_that_its_driver_can_keep_up_with():
    """500 workers, jobs of 0.1 s, and a driver that takes 10 ms for each task."""
    stretches, now, running, tasks = Stretches(np.arange(600_000)), 0.0, {}, 0
    stretches.least_seconds = 500 * _TURN_SECONDS
    while True:
        while len(running) < 500 and (stretch := stretches.take(running)):
            done = min(len(stretch.task), math.ceil(task_seconds(500) / 0.1))
            now, tasks = now + 0.01, tasks + 1
            running[stretch] = now + 0.1 * done, done
        if not running:
            break
        end, done = running.pop(stretch := min(running, key=running.get))
        now = max(now, end)
        stretches.resume(stretch, done, "worker", 0.1 * done)
    assert 0.01 * tasks < 0.6 * 120
    assert now < 1.2 * 120


def test_joined_work_lands_each_outcome_in_its_own_part():
    landed = {name: [] for name in "abc"}

    def part(name, runs):
        def land(jobs, outcomes):
            landed[name] += zip(range(jobs.start, jobs.stop), outcomes, strict=True)

        return Work(np.array(runs), lambda place: f"{name}{place}", land)

    work = Work.joined([part("a", [3, 3, 7]), part("b", [0]), part("c", [0, 0, 1])])
    assert np.diff(work.runs).astype(bool).tolist() == [False, True, True, True, False, True]
    for jobs in (slice(0, 2), slice(2, 6), slice(6, 7)):
        work.land(jobs, list(map(work.job, range(7)[jobs])))
    assert landed == {
        k: [(i, f"{k}{i}") for i in range(n)] for k, n in zip("abc", (3, 1, 3), strict=True)
    }
