"""A loop is compiled once after an install, and says so."""

import os
import subprocess
import sys

from lmv.linalg.compiled import NOTICE

LOOP = """
from lmv.linalg.compiled import compiled
print(compiled("f8(f8)")(lambda x: 2 * x)(4.0))
"""


def run(folder, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    words = [sys.executable, folder / "loop.py"]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "8.0\n"
    return done.stderr.strip()


def test_a_read_only_install_compiles_once_and_works_without_any_cache(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # no folder can be made here, whoever the user is
    home = str(tmp_path / "home")
    assert run(tmp_path, XDG_CACHE_HOME=home) == NOTICE
    assert run(tmp_path, XDG_CACHE_HOME=home) == ""
    assert run(tmp_path, XDG_CACHE_HOME=str(blocked)) == NOTICE
