"""A model whose rows lie in regions, each with its outputs, kernels and loss."""
