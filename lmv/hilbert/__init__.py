"""Localised multiview learning in a Hilbert space, after Gheondea and Tilki (JMLR 25, 2024).

Equation numbers are theirs. Their problem (2.14) is to minimise, over the coefficients a,

    (1/l) Σ_j V_j(y_j, (E f)_j) + γ_A aᵀK a + γ_I fᵀM f,    where f = K a.

K is the Gram matrix of all rows. E picks the l labelled rows and combines their components, and V_j
is a row's loss. γ_I M = γ_W M_W + γ_B M_B holds the graph Laplacians and the views' disagreement.
The gradient is 2 γ_A K H(a), and ‖H‖ is the residual.

`model` is (2.14) as data. One of `reductions` turns it, or a `Problem`, into a `Reduction`: the
problem in label space. `solve` runs `solvers` and `proofs` on that, and `held_out` hides labels
from it. `solvers/local.py` picks the solver that suits the losses.
"""
