"""All that the fork server imports for the local workers."""

from lmv.imports import frozen_imports

with frozen_imports():
    import distributed  # noqa: F401

    import lmv.pipeline.run.cluster.worker  # noqa: F401
