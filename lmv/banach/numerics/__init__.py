"""General methods that the solvers share."""
