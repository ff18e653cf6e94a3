"""Which code is running, as far as results depend on it."""

import functools
import hashlib
from importlib.metadata import version
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]

# These list what is left out, so that a new file counts until someone has thought about it.
_NOT_ON_WORKERS = (
    *(
        "cli.py",
        "shipped/",
        "pipeline/workflow.py",
        "pipeline/steps.py",
        "pipeline/compare.py",
        "pipeline/new/",
        "pipeline/report/",
        "pipeline/store/",
    ),
    *(
        f"pipeline/run/{name}"
        for name in ("cluster/", "driver.py", "launch.py", "link.py", "snakemake_log.py")
    ),
)
_NOT_NUMERIC = (
    *_NOT_ON_WORKERS,
    *("__init__.py", "errors.py", "imports.py", "progress.py", "rules.py", "specs.py"),
    "linalg/machine.py",
    # The output of these is hashed itself: the cells in use, and each setting's values.
    *("pipeline/tables/", "pipeline/study/", "pipeline/data/extract.py", "pipeline/data/units.py"),
    *(f"inputs/{name}.py" for name in ("cells", "notation", "table", "times")),
    # These refuse a study or do its bookkeeping, and compute no part of a record.
    *(f"pipeline/data/{name}.py" for name in ("codes", "leaks", "size", "snapshot")),
    *(
        f"pipeline/run/{name}.py"
        for name in ("files", "locks", "selection", "versions", "workspace")
    ),
)


def libraries() -> dict[str, str]:
    return {name: version(name) for name in ("numpy", "scipy", "scikit-learn")}


@functools.cache
def code_hash(left_out: tuple[str, ...] = _NOT_NUMERIC) -> str:
    """Hash the source. By default only numeric code counts, so solves outlive other changes."""
    hashed = hashlib.sha256()
    for path in sorted([*_PACKAGE.rglob("*.py"), *_PACKAGE.rglob("*.jinja")]):
        name = path.relative_to(_PACKAGE).as_posix()
        if not name.startswith(left_out):
            hashed.update(name.encode() + path.read_bytes())
    return hashed.hexdigest()


def release() -> str:
    """What a worker and its driver must agree on. That includes how they number the settings."""
    return f"lmv {version('lmv')} (code {code_hash(_NOT_ON_WORKERS)[:12]})"
