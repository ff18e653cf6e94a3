"""Localised multiview learning in a Hilbert space.

A model becomes a `Reduction`, its problem in label space: by `dense` from the blocks of a
`Problem`, by `multiview` from a table of views, or by `localised` from an operator-valued kernel.
Each holds G in one of the forms of `algebra`. `solve` runs `solvers` and `proofs` on a reduction,
and `validation` hides labels from it.
"""
