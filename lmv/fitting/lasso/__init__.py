"""The group lasso in a kernel Banach space."""
