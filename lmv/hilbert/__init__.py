"""Localised multiview learning in a Hilbert space.

`model` is (2.14) as data. One of `reductions` turns it, or a `Problem`, into a `Reduction`: the
problem in label space. `solve` runs `solvers` and `proofs` on that, and `held_out` hides labels
from it.
"""
