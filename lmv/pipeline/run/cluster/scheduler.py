"""What runs on the scheduler, for all runs that it serves."""

from typing import Any

from distributed import SchedulerPlugin, Status


class StudySchedulerPlugin(SchedulerPlugin):
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self.scheduler = scheduler
        scheduler.handlers["lmv_state"] = self.state

    def state(self, run: str) -> dict[str, Any]:
        """A worker that has paused for its memory finishes its task, and starts no other."""
        scheduler = self.scheduler
        paused = [own for own in scheduler.workers.values() if own.status == Status.paused]
        busy = sum(len(own.executing) for own in paused)
        return {
            "threads": sum(own.nthreads for own in scheduler.running) + busy,
            "paused": [str(own.name) for own in paused],
            "stuck": [t.key for own in paused for t in own.processing if t not in own.executing],
            "refusals": [message for _, message in scheduler.get_events(run)[:1]],
        }

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        """Once all workers are gone, Dask waits for a task's preferred one, though it is dead."""
        if finish == "no-worker" and str(key).startswith("lmv-"):
            self.scheduler.tasks[key].worker_restrictions = None

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Takes a study off a cluster that outlives its driver, even one that was killed."""
        scheduler.task_metadata.pop(run := f"lmv-{client}", None)
        if run in scheduler.worker_plugins:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, run)
