"""All that the fork server imports for the local workers."""

from lmv.pipeline.imports import for_good

with for_good():
    import distributed  # noqa: F401

    import lmv.pipeline.cluster.worker  # noqa: F401
