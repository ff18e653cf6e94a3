"""Locks that a crash cannot leave behind."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease

LEASE_SECONDS = 20.0
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path, wait: float) -> Iterator[None]:
    """Hold a lock. Raise `filelock.Timeout` if another holds it for over `wait` seconds.

    The system frees an `flock` when its holder dies. A file system that has none gets a lease,
    which lapses unless it is renewed: filelock's own fallback is never freed from another host.
    """
    with ExitStack() as stack:
        try:
            lock = FileLock(path, thread_local=False, fallback_to_soft=False)
            stack.enter_context(lock.acquire(timeout=wait))
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            lease = SoftFileLease(
                path.with_suffix(".lease"),
                lease_duration=LEASE_SECONDS,
                heartbeat_interval=LEASE_SECONDS / 10,
                thread_local=False,
            )
            stack.enter_context(lease.acquire(timeout=wait + 1.2 * LEASE_SECONDS))
        yield
