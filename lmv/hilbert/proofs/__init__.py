"""Branch and bound, which proves a global minimum."""
