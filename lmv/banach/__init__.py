"""Group-lasso learning in a kernel Banach space."""
