"""The live workers: checked, given the data once, and watched."""

import time
import uuid
from collections.abc import Set
from contextlib import suppress
from typing import Any

from lmv.errors import InputError
from lmv.pipeline.run.cluster import worker
from lmv.pipeline.run.cluster.pools import Pool
from lmv.pipeline.run.versions import release

Slot = tuple[str, int]
"""A worker's address and the number of one of its threads."""

POLL_SECONDS = 0.5


class Crew:
    def __init__(self, pool: Pool, snapshot: bytes, patience: float) -> None:
        self.pool, self.snapshot, self.patience = pool, snapshot, patience
        self.client: Any = pool.client
        self.token = uuid.uuid4().hex
        self.slots: set[Slot] = set()
        self._polled = 0.0
        self._last_manned = time.monotonic()

    def refresh(self, wanted: int, busy: Set[Slot]) -> None:
        """Bring `slots` up to date. `wanted` is how many could be kept busy."""
        if time.monotonic() - self._polled < POLL_SECONDS:
            return
        self.pool.scale(wanted, {address for address, _ in busy})
        threads = self._threads()
        ready = {address for address, _ in self.slots}
        ready |= self._enlist([address for address in threads if address not in ready])
        self.slots = {(a, i) for a, count in threads.items() if a in ready for i in range(count)}
        self._polled = time.monotonic()
        if self.slots:
            self._last_manned = self._polled
        elif self._polled - self._last_manned > self.patience:
            raise InputError(
                f"No worker has come up in {self.patience:g} s. Check that workers start and can "
                "reach the scheduler (`cluster.logs` keeps a queue's output), or raise "
                "`cluster.wait`. Finished solves are kept."
            )

    def lose(self, address: str) -> None:
        self.slots = {slot for slot in self.slots if slot[0] != address}

    def dismiss(self) -> None:
        """Workers that outlive the run forget its data."""
        if addresses := sorted({address for address, _ in self.slots}):
            with suppress(Exception):  # a cluster that is gone holds nothing
                self.client.run(worker.uninstall, self.token, workers=addresses, callback_timeout=5)

    def _threads(self) -> dict[str, int]:
        try:
            return dict(self.client.nthreads(callback_timeout=60))
        except Exception as error:  # a lost connection surfaces as many types
            raise InputError(
                f"The scheduler is gone ({type(error).__name__}). Start it again and repeat the "
                "command. Finished solves are kept."
            ) from None

    def _enlist(self, addresses: list[str]) -> set[str]:
        for address, found in self._ask(addresses, release).items():
            if found != release():
                has = f"no usable lmv ({found!r})" if isinstance(found, Exception) else found
                raise InputError(
                    f"The worker {self._name(address)} has {has}, and this run has {release()}. "
                    "Install the same lmv on every worker, and restart them."
                )
        answers = self._ask(addresses, worker.install, self.token, self.snapshot)
        for address, answer in answers.items():
            if answer is not None:
                raise InputError(f"The worker {self._name(address)} refused the data: {answer!r}")
        return set(answers)

    def _ask(self, addresses: list[str], function: Any, *args: Any) -> dict[str, Any]:
        """The answers or errors of those workers that are still there."""
        if not addresses:
            return {}
        answers = self.client.run(function, *args, workers=addresses, on_error="return")
        return {a: answer for a, answer in answers.items() if not isinstance(answer, OSError)}

    def _name(self, address: str) -> str:
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return f"{workers.get(address, {}).get('name', '')!r} at {address}"
