"""All that the fork server imports for the local workers."""

from lmv.imports import frozen_imports

with frozen_imports():
    import lmv.pipeline.data.snapshot
    import lmv.pipeline.run.cluster.worker  # noqa: F401
