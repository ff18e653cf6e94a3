"""All that the fork server imports for the local workers."""

from lmv.imports import for_good

with for_good():
    import distributed  # noqa: F401

    import lmv.pipeline.run.cluster.worker  # noqa: F401
