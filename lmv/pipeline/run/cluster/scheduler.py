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
        paused = [worker for worker in scheduler.workers.values() if worker.status == Status.paused]
        busy = sum(len(worker.executing) for worker in paused)
        return {
            "threads": sum(worker.nthreads for worker in scheduler.running) + busy,
            "paused": [str(worker.name) for worker in paused],
            "stuck": [
                task.key
                for worker in paused
                for task in worker.processing
                if task not in worker.executing
            ],
            "refusals": [message for _, message in scheduler.get_events(run)[:1]],
        }

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        """Lift a task's preference for a worker once all are gone, or Dask would wait for it."""
        if finish == "no-worker" and str(key).startswith("lmv-"):
            self.scheduler.tasks[key].worker_restrictions = None

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Takes a study off a cluster that outlives its driver, even one that was killed."""
        run = f"lmv-{client}"
        scheduler.task_metadata.pop(run, None)
        if run in scheduler.worker_plugins:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, run)
