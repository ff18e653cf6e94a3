"""Group-lasso learning in a kernel Banach space.

`problem` states the objective and its duality gap, and `scheme` picks one of the `solvers`:

    working_set      a convex loss, with centres at the samples. Most others are built on it
    free_centres     the same, with centres anywhere in the domain
    sharp_space      the supremum norm of B^# as the penalty
    interpolation    α = 0, which gives the interpolant of least norm
    penalty          a penalty λ φ(‖f‖), by a search along the path of one of the first three
    nonconvex_loss   a loss without a dual, as a series of weighted least squares

The working-set solver hands its few rows to one of the `subproblems`:

    squared_polyhedral   the squared loss with p = 1 or ∞, or with one output
    squared_smooth       the squared loss with 1 < p < ∞
    any_loss             any convex loss and any p, and the fallback for the rest

Before that, `kinked_loss` turns the hinge and quantile losses into weighted least squares, and
`majoriser` does so for smooth losses. `selection` cross-validates α and the kernel's scale.
"""
