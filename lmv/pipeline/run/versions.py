"""Which code is running, as far as results depend on it."""

import functools
import hashlib
from importlib.metadata import version
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
_NOT_NUMERIC = (
    "cli.py",
    "pipeline/report/",
    "pipeline/run/cluster/",
    "pipeline/store/",
    "shipped/",
)


def libraries() -> dict[str, str]:
    return {name: version(name) for name in ("lmv", "numpy", "scipy", "scikit-learn")}


@functools.cache
def code_hash(numeric_only: bool = True) -> str:
    """A hash of lmv's source. Finished solves outlive a change to the rest, such as a figure."""
    hashed = hashlib.sha256()
    for path in sorted([*_PACKAGE.rglob("*.py"), *_PACKAGE.rglob("*.jinja")]):
        name = path.relative_to(_PACKAGE).as_posix()
        if not (numeric_only and name.startswith(_NOT_NUMERIC)):
            hashed.update(name.encode() + path.read_bytes())
    return hashed.hexdigest()


def release() -> str:
    """What a worker and its driver must agree on."""
    return f"lmv {version('lmv')} (code {code_hash()[:12]})"
