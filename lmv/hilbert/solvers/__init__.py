"""Local minimisation in label space, its starts and cheap bounds, and Algorithm 1."""
