"""A results folder on a file system without `flock`."""

import errno
import fcntl
import os
import re
import socket

import pytest

from lmv import InputError
from lmv.pipeline.run import locks


@pytest.fixture(autouse=True, params=[errno.ENOSYS, errno.ENOLCK])
def _no_flock(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.0)


def test_a_live_run_keeps_its_lock_and_a_crash_on_another_host_does_not(lab):
    workspace = lab.workspace
    lease = workspace.folder / "run.lease"
    with workspace.lock_run():
        with pytest.raises(InputError, match="is busy"):
            workspace.clear()
        left, hosts = re.subn(re.escape(socket.gethostname()), "elsewhere", lease.read_text())
    assert hosts
    lease.write_text(left)
    (workspace.folder / "run.lock").write_text("4242\nelsewhere\n")
    workspace.journal.mkdir()
    workspace.clear()
    assert not workspace.journal.exists()
